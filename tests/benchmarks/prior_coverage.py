"""Posterior coverage and error on simulated corpora, beside the true prior's.

python tests/benchmarks/prior_coverage.py 100 1000 --corpora 30
python tests/benchmarks/prior_coverage.py 15 --corpora 12
python tests/benchmarks/prior_coverage.py --sampler
"""

import argparse

import numpy as np
import pandas as pd
from scipy import special, stats

import abkit
from abkit.bayes.mixture import Mixture
from abkit.bayes.model import student
from abkit.bayes.priors import mixture_of

UNIT, NEW_LIFTS = 0.01, 4000
# Each world's lifts, and the same as a mixture. Standard errors are about UNIT.
WORLDS = {
    "normal": (
        lambda random, n: random.normal(0, UNIT, n),
        Mixture(np.ones(1), np.zeros(1), np.array([UNIT])),
    ),
    "heavy-tailed": (
        lambda random, n: 0.5 * UNIT * random.standard_t(2, n),
        student(0, 0.5 * UNIT, 2),
    ),
    "mostly null": (
        lambda random, n: random.normal(0, 3 * UNIT, n) * (random.random(n) < 0.1),
        Mixture(np.array([0.9, 0.1]), np.zeros(2), np.array([1e-12, 3 * UNIT])),
    ),
}


def experiments(world, random, n):
    truth, se = WORLDS[world][0](random, n), UNIT * random.lognormal(0, 0.5, n)
    return truth, random.normal(truth, se), se


def one_corpus(world, size, seed):
    """A prior is fitted to one corpus, and judged on fresh experiments."""
    random = np.random.default_rng([size, list(WORLDS).index(world), seed])
    _, lift, se = experiments(world, random, size)
    (entry,) = abkit.fit_prior(pd.DataFrame({"lift": lift, "lift_se": se})).prior.metrics.values()
    prior, (truth, lift, se) = mixture_of(entry), experiments(world, random, NEW_LIFTS)
    posterior, won = prior.given(lift, se), lift > 1.96 * se
    place = posterior.below(truth)
    covered, errors = np.abs(place - 0.5) < 0.475, UNIT * np.geomspace(0.03, 30, 25)
    return {
        "covers": covered.mean(),
        "low": np.mean(place < 0.025),
        "high": np.mean(place > 0.975),
        "winners": covered[won].mean(),
        "raw winners": np.mean(np.abs(lift - truth)[won] < 1.96 * se[won]),
        "error": np.mean((posterior.mean() - truth) ** 2),
        "true": np.mean((WORLDS[world][1].given(lift, se).mean() - truth) ** 2),
        "raw": np.mean((lift - truth) ** 2),
        "kept": min(
            np.min(prior.given(z * errors, errors).mean() / (z * errors)) for z in (-10, 10)
        ),
    }


def study(sizes, corpora):
    rows = {}
    for size in sizes:
        for world in WORLDS:
            runs = pd.DataFrame([one_corpus(world, size, seed) for seed in range(corpora)])
            means = runs.mean()
            rows[size, world] = {
                **means[["covers", "low", "high", "winners", "raw winners"]],
                "covers se": runs.covers.sem(),
                "error/true": means.error / means.true,
                "error/raw": means.error / means.raw,
                "least kept at 10 se": runs.kept.min(),
            }
    print(pd.DataFrame(rows).T.round(3).to_string())


def beside_sampler():
    """The hierarchy by NUTS, with no quadrature: each experiment has a variance of its own.

    A t is a normal with a gamma precision, given which a true lift integrates out. Sampling the
    lifts too makes a funnel, in which NUTS diverges. New lifts are drawn from the sampled priors
    and weighted by the new estimate's likelihood.
    """
    from abkit.bayes import hierarchy, model
    from abkit.bayes.hierarchy import Mode, az, pm

    random = np.random.default_rng(0)
    _, lift, se = experiments("heavy-tailed", random, 15)
    fitted = abkit.fit_prior(pd.DataFrame({"lift": lift, "lift_se": se}))
    reach = model.Lifts.of(lift, se, np.arange(15)).reach
    with hierarchy._quiet(), pm.Model():
        centre = pm.Normal("centre", 0, model.CENTRE_SD)
        scale = pm.LogNormal("scale", hierarchy.LOG_SCALE_MEAN, hierarchy.LOG_SCALE_SD)
        shape = pm.Normal("shape", model.SHAPE_MEAN, model.SHAPE_SD)
        df = pm.Deterministic("df", model.MOST_DF ** pm.math.sigmoid(shape))
        body = scale**2 / pm.Gamma("body", df / 2, df / 2, shape=15) + (se / reach) ** 2
        tail = special.voigt_profile(lift / reach, se / reach, 1)  # a Cauchy plus a normal
        fit = pm.math.exp(pm.logp(pm.Normal.dist(centre, body**0.5), lift / reach))
        pm.Potential("lifts", pm.math.log(fit + model.TAIL_SHARE * (tail - fit)))
        trace = pm.sample(
            1000,
            tune=400,
            chains=2,
            cores=1,
            target_accept=0.9,
            random_seed=0,
            progressbar=False,
            compile_kwargs={"mode": Mode("vm_nogc", "fast_run").excluding("fusion")},
        )
    print(
        f"{int(trace.sample_stats.diverging.sum())} divergences, R-hat "
        f"{float(az.rhat(trace).to_array().max()):.3f}, "
        f"{float(az.ess(trace).to_array().min()):.0f} effective draws. Lifts are in se."
    )
    at = {name: np.repeat(trace.posterior[name].values, 500) for name in ("centre", "scale", "df")}
    draws, size = at["centre"] + at["scale"] * random.standard_t(at["df"]), len(at["df"])
    draws = np.where(random.random(size) < model.TAIL_SHARE, random.standard_cauchy(size), draws)
    draws *= reach / UNIT
    for z in (2, 5):
        new = pd.DataFrame({"lift": [z * UNIT], "lift_se": [UNIT]})
        ours, weights = (
            abkit.apply_prior(fitted, new).effects[0].posterior,
            stats.norm.pdf(z, draws),
        )
        mean, loss, positive = np.average([draws, np.maximum(-draws, 0), draws > 0], 1, weights)
        ends = np.quantile(draws, [0.025, 0.975], method="inverted_cdf", weights=weights)
        sizes = np.array([ours.lift, *ours.lift_ci, ours.expected_loss]) / UNIT
        table = {
            "quadrature": [*sizes, ours.prob_positive],
            "sampler": [mean, *ends, loss, positive],
        }
        names = ["mean", "low", "high", "loss", "positive"]
        print(f"An estimate of {z} se\n{pd.DataFrame(table, names).T.round(3)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sizes", type=int, nargs="*")
    parser.add_argument("--corpora", type=int, default=100)
    parser.add_argument("--sampler", action="store_true")
    options = parser.parse_args()
    beside_sampler() if options.sampler else study(options.sizes, options.corpora)
