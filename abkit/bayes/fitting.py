"""From a corpus's lifts to a prior: which fit serves which metric."""

import numpy as np
import pandas as pd

from abkit import limits
from abkit.bayes.marginal import Fit, fit_marginal
from abkit.bayes.model import Lifts, df_of
from abkit.bayes.priors import POOLED, Prior
from abkit.errors import InputError, listed, unknown
from abkit.result import MetricPrior

METHODS = ("auto", "marginal", "hierarchical")
FEWEST_EXPERIMENTS, FEW_EXPERIMENTS = 5, 30
MOST_LIFTS, MOST_METRICS_IN_HIERARCHY = 200_000, 200


def fit_corpus(
    lifts: pd.DataFrame, source: str, method: str, pooled: bool, seed: int, notes: list[str]
) -> Prior:
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    limits.require(len(lifts), MOST_LIFTS, f"lifts in {source}", "Keep the latest experiments.")
    corpus = {str(name): _lifts(rows) for name, rows in lifts.groupby("metric", sort=False)}
    most = max((each.experiments for each in corpus.values()), default=0)
    if most < FEWEST_EXPERIMENTS:
        raise InputError(
            f"{source} has too few experiments: {most} usable for any one metric, where a prior "
            f"needs {FEWEST_EXPERIMENTS}. Add more, or borrow one with analyze --prior asos. "
            f"{' '.join(notes)}".strip()
        )
    bar = {"auto": FEW_EXPERIMENTS, "marginal": 0, "hierarchical": np.inf}[method]
    prior, fits = Prior(metrics={}), {}
    if few := [name for name, each in corpus.items() if each.experiments < bar]:
        what, mend = "metrics for a hierarchical fit", "Keep fewer, or pass --method marginal."
        limits.require(len(corpus), MOST_METRICS_IN_HIERARCHY, what, mend)
        from abkit.bayes.hierarchy import fit_hierarchy  # PyMC is slow to import

        found, prior.convergence = fit_hierarchy(list(corpus.values()), seed)
        fits = {name: fit for name, fit in zip(corpus, found, strict=True) if name in few}
    if pooled and POOLED not in corpus:
        corpus[POOLED] = _lifts(lifts)
    for name, each in corpus.items():
        if name in fits or each.experiments >= FEWEST_EXPERIMENTS:
            prior.metrics[name] = _entry(fits.get(name) or fit_marginal(each, seed), each)
    if short := [name for name in corpus if name not in prior.metrics]:
        notes.append(f"No entry for {listed(short)}: under {FEWEST_EXPERIMENTS} experiments.")
    return prior


def _lifts(rows: pd.DataFrame) -> Lifts:
    experiment = pd.factorize(rows.experiment, sort=True)[0]  # so that row order changes nothing
    return Lifts.of(rows.lift.to_numpy(float), rows.lift_se.to_numpy(float), experiment)


def _entry(fit: Fit, lifts: Lifts) -> MetricPrior:
    mixture = fit.mixture().times(lifts.reach)
    centre, log_scale, shape, *null = fit.weights @ fit.draws
    return MetricPrior(
        family=fit.family,
        experiments=lifts.experiments,
        centre=_short(centre * lifts.reach),
        scale=_short(np.exp(log_scale) * lifts.reach),
        df=_short(float(df_of(shape))),
        near_zero=_short(1 / (1 + np.exp(-null[0]))) if null else 0.0,
        held_out={family: _short(value) for family, value in fit.held_out.items()},
        weights=[*map(_short, mixture.weights)],
        means=[*map(_short, mixture.means)],
        sds=[*map(_short, mixture.sds)],
    )


def _short(value: float) -> float:
    return float(f"{value:.6g}")
