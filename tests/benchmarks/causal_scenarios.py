"""The forecast's error on the simulator's scenarios, beside carrying the early effect forward.

python tests/benchmarks/causal_scenarios.py [SCENARIO ...] [--customers 8000] [--seeds 1]
"""

import argparse
import json
import tempfile
from pathlib import Path

import pandas as pd

import abkit

SCENARIOS = ["surrogacy", "lasts", "fades", "grows", "reverses"]


def errors(folder, weeks, horizon):
    results, history = folder / "results.parquet", folder / "history.parquet"
    result = abkit.long_term(results, history=history)
    trend, forecast = result.trends[0], result.forecasts[0]
    effect = forecast.effect
    if effect.withheld:  # with no weeks in the history there is no back-test to withhold it
        totals = pd.read_parquet(history).filter(regex=r"^(?!.*_w\d+$)")
        roles = {"outcome": effect.metric, "surrogates": forecast.surrogates}
        effect = abkit.long_term(results, history=totals, **roles).effects[0]
    truths = json.loads((folder / "truth.json").read_text())["horizon"]
    stops, stays_on = (
        next(each["effect"] for each in truths[key] if each["metric"] == effect.metric)
        for key in ("stops", "stays_on")
    )
    early = sum(week.estimate for week in (trend.everyone or trend.weekly)[:2]) / 2
    whole = abkit.analyze(results, metrics="sales").effects[0].adjusted.estimate / weeks
    return {
        "reading": "reversed" if trend.reversed else trend.reading,
        "status": forecast.status,
        "truth, stops": stops,
        "forecast's error": effect.estimate - stops,
        "its se": effect.se,
        "error of weeks 1-2": early * (horizon - weeks) - stops,
        "error of all weeks": whole * (horizon - weeks) - stops,
        "truth, stays on": stays_on,
        "range low": trend.left_on and trend.left_on.range[0],
        "range high": trend.left_on and trend.left_on.range[1],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", default=SCENARIOS)
    parser.add_argument("--customers", type=int, default=8_000)
    parser.add_argument("--weeks", type=int, default=6)
    parser.add_argument("--horizon", type=int, default=14)
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    sizes = {name: getattr(options, name) for name in ("customers", "weeks", "horizon")}
    for scenario in options.scenarios:
        for seed in range(options.seeds):
            with tempfile.TemporaryDirectory() as scratch:
                abkit.simulate(scenario=scenario, seed=seed, out=scratch, **sizes)
                row = errors(Path(scratch), options.weeks, options.horizon)
            cells = (
                f"{k} {v:+.1f}" if isinstance(v, float) else f"{k} {v}" for k, v in row.items()
            )
            print(f"{scenario}, seed {seed}: {'; '.join(cells)}", flush=True)
