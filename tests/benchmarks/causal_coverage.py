"""How often the intervals of `long-term` and `impact` hold a known truth, with fresh units a draw.

python tests/benchmarks/causal_coverage.py [CELL ...] [--draws 500]
"""

import argparse
import sys
import time
from collections import Counter, defaultdict
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm

import abkit

sys.path.insert(0, str(Path(__file__).parents[1]))
import causal_worlds as worlds
from spark_stand_in import use_stand_in

X = [f"x{at}" for at in range(5)]
LARGE = 2_000_000


def held(found, truth):
    return found.estimate - truth, found.ci[0] > truth, found.ci[1] < truth


@cache
def weekly_truth(weeks, effects, as_lift):
    truth = worlds.weekly(10**6, LARGE, effects, as_lift=as_lift)[1].iloc[:, :weeks]
    return truth.dropna().mean().to_numpy()


def weekly(seed, effects, as_lift=False):
    trend = abkit.long_term(worlds.weekly(seed, 2000, effects, as_lift=as_lift)[0]).trends[0]
    truth = weekly_truth(len(trend.weekly), effects, as_lift)
    low, high = np.array([week.band for week in trend.weekly]).T
    return {
        "first week": held(trend.weekly[0], truth[0]),
        "last week": held(trend.weekly[-1], truth[-1]),
        "cumulative": held(trend.cumulative[-1], truth.sum()),
        "band, all weeks": (np.nan, (low > truth).any(), (high < truth).any()),
        "reading": trend.reading,
    }


def forecast(seed, units, past):
    experiment, history = worlds.surrogates(seed, units, past)
    result = abkit.long_term(experiment, history=history, outcome="later", surrogates=["s0", "s1"])
    found = result.forecasts[0]
    error = found.effect.estimate - worlds.SURROGATE_EFFECT
    reach = 1.96 * found.effect.se * np.sqrt(1 - found.index_share_of_variance)
    return {
        "forecast": held(found.effect, worlds.SURROGATE_EFFECT),
        "without the index's error": (error, error > reach, error < -reach),
    }


def backtest(seed):
    experiment, history = worlds.surrogates(seed, 1500, 300)
    experiment, history = (each.assign(later=each.middle) for each in (experiment, history))
    result = abkit.long_term(experiment, history=history, outcome="later", surrogates=["s0", "s1"])
    test = result.forecasts[0].backtests[0]
    return {"difference": held(test.difference, 0.0), "status": test.status}


@cache
def effect_on_treated():
    return worlds.confounded(10**6, LARGE).query("action == 1").effect.mean()


def action(seed, binary):
    frame = worlds.confounded(seed, binary=binary)
    result = abkit.impact(frame, treatment="action", outcome="outcome", covariates=X, repeats=1)
    truths = {"att": effect_on_treated()} if binary else {}
    return {each.estimand: held(each, truths.get(each.estimand, 1.0)) for each in result.effects}


def published_design(seed):
    """Chernozhukov et al.'s partially linear design, on which the learner was not developed."""
    from doubleml.plm.datasets import make_plr_CCDDHNR2018

    np.random.seed(seed)
    frame = make_plr_CCDDHNR2018(1000, 10, alpha=0.5, return_type="DataFrame")
    covariates = [name for name in frame if name.startswith("X")]
    result = abkit.impact(frame, treatment="d", outcome="y", covariates=covariates, repeats=1)
    return {"slope": held(result.effects[0], 0.5)}


def instrument(seed):
    frame = worlds.widget(seed, 1500)
    result = abkit.impact(frame, treatment="used", outcome="spend", instrument="arm")
    return {"use": held(result.effects[0], 2.0)}


def dynamic(seed):
    roles = {"treatment": "discount", "outcome": "spend", "covariates": "state", "time": "month"}
    effects = abkit.impact(worlds.panel(seed), **roles).effects
    truths = sum(worlds.PANEL_EFFECTS), *worlds.PANEL_EFFECTS
    return {
        f"period {each.period or 'all'}": held(each, truth)
        for each, truth in zip(effects, truths, strict=True)
    }


@cache
def population():
    return worlds.confounded(10**6, 200_000)


def targeting(seed):
    roles = {"treatment": "action", "outcome": "outcome", "covariates": X}
    found = abkit.impact(worlds.confounded(seed, 3000), **roles, repeats=1, cost=1).for_whom[0]
    rule = " or ".join(f"({each})" for each in found.rule.treat).replace("every unit", "x0 == x0")
    value = float(np.mean((population().effect - 1) * population().eval(rule or "x0 != x0")))
    return {
        "rule's value": held(found.rule.over_nobody, value),
        "share of the best rule's value": value / (0.5 * norm.pdf(0)),
        "groups": "validated" if found.validated else "not validated",
    }


def on_shards(command, frame, sample, **options):
    """As on Spark, with models fitted on `sample` units, or that many of each treatment."""
    with pytest.MonkeyPatch.context() as patch:
        use_stand_in(patch, 2)
        patch.setattr("abkit.tables.columnar.FRAME_PART_ROWS", len(frame) // 2)
        patch.setattr("abkit.causal.folds.MOST_SAMPLE_ROWS", sample)
        patch.setattr("abkit.causal.folds.LARGE_UNITS", 0)
        return command(frame, engine="spark", **options)


def sampled_weeks(seed, effects=(2.0,) * 3):
    trend = on_shards(abkit.long_term, worlds.weekly(seed, 20_000, effects)[0], 1000).trends[0]
    truth = weekly_truth(len(trend.weekly), effects, False).sum()
    return {"cumulative": held(trend.cumulative[-1], truth)}


def sampled_forecast(seed):
    experiment, history = worlds.surrogates(seed, 20_000, 3000)
    roles = {"history": history, "outcome": "later", "surrogates": ["s0", "s1"]}
    effect = on_shards(abkit.long_term, experiment, 1000, **roles).effects[0]
    return {"forecast": held(effect, worlds.SURROGATE_EFFECT)}


def sampled_action(seed, binary, units=100_000, sample=5000):
    frame = worlds.confounded(seed, units, binary=binary)
    roles = {"treatment": "action", "outcome": "outcome", "covariates": X}
    effect = on_shards(abkit.impact, frame, sample, **roles).effects[0]
    return {effect.estimand: held(effect, 1.0), "standard error": effect.se}


CELLS = {
    "binary": partial(action, binary=True),
    "continuous": partial(action, binary=False),
    "constant-amount": partial(weekly, effects=(2.0,) * 6),
    "smallest-history": partial(forecast, units=2000, past=50),
    "small-history": partial(forecast, units=2000, past=150),
    "smallest-learned-history": partial(forecast, units=1000, past=500),
    "large-history": partial(forecast, units=1500, past=3000),
    "constant-lift": partial(weekly, effects=(0.2,) * 6, as_lift=True),
    "instrument": instrument,
    "published-design": published_design,
    "backtest": backtest,
    "dynamic": dynamic,
    "targeting": targeting,
    "sampled-weeks": sampled_weeks,
    "sampled-forecast": sampled_forecast,
    "sampled-binary": partial(sampled_action, binary=True),
    "sampled-continuous": partial(sampled_action, binary=False),
}
# Only when named: a draw takes about half a minute.
LARGE_CELLS = {
    "sampled-full-size": partial(sampled_action, binary=False, units=3_000_000, sample=500_000)
}


def report(cell, draws):
    start, found = time.process_time(), defaultdict(list)
    for seed in range(draws):
        for name, outcome in (CELLS | LARGE_CELLS)[cell](seed).items():
            found[name].append(outcome)
    print(f"{cell}: {draws} draws, {time.process_time() - start:.0f} s of CPU")
    for name, outcomes in found.items():
        if isinstance(outcomes[0], tuple):
            errors, over, under = np.array(outcomes, float).T
            text = f"covers {1 - np.maximum(over, under).mean():.1%}, too high {over.mean():.1%}, "
            text += f"too low {under.mean():.1%}, bias {errors.mean():+.4f}, sd {errors.std():.4f}"
        else:
            is_word = isinstance(outcomes[0], str)
            text = dict(Counter(outcomes)) if is_word else f"{np.mean(outcomes):.4f}"
        print(f"  {name}: {text}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cells", nargs="*", metavar="CELL", help=", ".join(CELLS | LARGE_CELLS))
    parser.add_argument("--draws", type=int, default=500)
    options = parser.parse_args()
    for cell in options.cells or CELLS:
        report(cell, options.draws)
