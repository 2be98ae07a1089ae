"""Priors for metrics with few experiments, from one PyMC model of all the metrics.

The metrics share the t's degrees of freedom, and how large their lifts are beside their noise.
"""

# mypy: allow-untyped-calls

import logging
import signal
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from abkit.arrays import Codes, Floats
from abkit.bayes import model
from abkit.bayes.marginal import Fit
from abkit.bayes.model import TAIL_SHARE, Lifts
from abkit.errors import InputError
from abkit.result import Convergence

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)  # ArviZ announces its next version
    import arviz as az
    import pymc as pm
    import pytensor.tensor as pt
    from pytensor.compile.mode import Mode
    from pytensor.configdefaults import config
    from pytensor.graph.op import Op

LOG_SCALE_MEAN, LOG_SCALE_SD = -0.3, 1.0
# Metrics of one experiment move together, so they are never taken to have just the same scale.
SPREAD, SPREAD_SD = 0.6, 0.4
MOST_EXPERIMENTS_LENT = 30
CHAINS = 2
ATTEMPTS = ((300, 500, 0.85), (600, 1500, 0.95))  # tuning steps, draws, target acceptance
MOST_R_HAT, FEWEST_EFFECTIVE_DRAWS, MOST_DIVERGENT = 1.05, 100, 0.01


class Likelihood(Op):
    """The corpus's marginal likelihood and its gradient, as one node of the model.

    Its input is the shape, the common log scale and the log of the metrics' spread about it, then
    each metric's centre, and each one's standardised departure from the common log scale.
    """

    itypes = [pt.dvector]  # noqa: RUF012
    otypes = [pt.dscalar, pt.dvector]  # noqa: RUF012

    def __init__(self, metrics: Sequence[Lifts]) -> None:
        log_noise = np.log([each.noise for each in metrics])
        self._offsets = log_noise - log_noise.mean()
        self._pools = len(metrics) > 1
        lent = [each.only(_evenly(each.experiments)) for each in metrics]
        self._metric = np.repeat(range(len(lent)), [len(each.value) for each in lent])
        self._value, self._se, self._weight, self._tail = (
            np.concatenate([getattr(each, name) for each in lent])
            for name in ("value", "se", "weight", "tail")
        )

    def by_metric(self, at: Floats) -> tuple[Floats, Floats, Floats]:
        """Each metric's centre, log scale, and departure from the common log scale."""
        count = len(self._offsets)
        departures = self._pools * np.exp(at[..., 2:3]) * at[..., 3 + count :]
        return at[..., 3 : 3 + count], at[..., 1:2] + self._offsets + departures, departures

    def perform(self, node: Any, inputs: Sequence[Any], output_storage: Any) -> None:
        (at,), of = inputs, self._metric
        centres, log_scales, departures = self.by_metric(at)
        body, slopes = model.student_density(
            self._value, self._se, centres[of], log_scales[of], at[0]
        )
        density = (1 - TAIL_SHARE) * body + self._tail
        slopes *= (1 - TAIL_SHARE) * self._weight / density
        by_centre, by_scale = np.bincount(of, slopes[0]), np.bincount(of, slopes[1])
        shared = slopes[2].sum(), by_scale.sum(), by_scale @ departures
        by_departure = self._pools * np.exp(at[2]) * by_scale
        output_storage[0][0] = np.asarray(self._weight @ np.log(density))
        output_storage[1][0] = np.concatenate([shared, by_centre, by_departure])

    def L_op(self, inputs: Any, outputs: Any, output_grads: Any) -> list[Any]:
        return [output_grads[0] * outputs[1]]


def fit_hierarchy(metrics: Sequence[Lifts], seed: int) -> tuple[list[Fit], Convergence]:
    """A fit for each metric. A chain that has not converged is run again, longer, or refused."""
    likelihood, count = Likelihood(metrics), len(metrics)
    means = [model.SHAPE_MEAN, LOG_SCALE_MEAN, np.log(SPREAD), *[0] * (2 * count)]
    sds = [model.SHAPE_SD, LOG_SCALE_SD, SPREAD_SD, *[model.CENTRE_SD] * count, *[1] * count]
    with _quiet(), _interruptible(), pm.Model():
        parameters = pm.Normal("parameters", np.array(means), np.array(sds))
        pm.Potential("lifts", likelihood.make_node(parameters).outputs[0])
        for tune, draws, target in ATTEMPTS:
            trace = pm.sample(
                draws,
                tune=tune,
                chains=CHAINS,
                cores=1,
                compile_kwargs={"mode": Mode("vm_nogc", "fast_run").excluding("fusion")},
                target_accept=target,
                random_seed=seed,
                progressbar=False,
                compute_convergence_checks=False,
            )
            health = Convergence(
                r_hat=float(az.rhat(trace)["parameters"].max(skipna=False)),
                effective_draws=float(az.ess(trace)["parameters"].min(skipna=False)),
                divergences=int(trace.sample_stats.diverging.sum()),
                draws=CHAINS * draws,
            )
            if has_converged(health):
                found = trace.posterior["parameters"].to_numpy().reshape(health.draws, -1)
                return _fits(likelihood, found), health
    raise InputError(
        f"The hierarchical fit did not converge (R-hat {health.r_hat:.2f}, "
        f"{health.effective_draws:.0f} effective draws, {health.divergences} divergences). "
        "Look for lifts in the wrong unit, add experiments, or pass --method marginal."
    )


def has_converged(health: Convergence) -> bool:
    return (
        health.r_hat <= MOST_R_HAT
        and health.effective_draws >= FEWEST_EFFECTIVE_DRAWS
        and health.divergences <= MOST_DIVERGENT * health.draws
    )


def _evenly(experiments: int) -> Codes:
    """A metric with a long past lends only part of it, which is all that pooling needs."""
    return np.linspace(0, experiments - 1, MOST_EXPERIMENTS_LENT).round().astype(int)


def _fits(likelihood: Likelihood, draws: Floats) -> list[Fit]:
    centres, log_scales, _ = likelihood.by_metric(draws)
    weights = np.full(len(draws), 1 / len(draws))
    return [
        Fit("hierarchical", np.column_stack([centre, log_scale, draws[:, 0]]), weights, {})
        for centre, log_scale in zip(centres.T, log_scales.T, strict=True)
    ]


@contextmanager
def _quiet() -> Iterator[None]:
    """No log lines, and no C compiler: for so small a graph, compiling costs more than it saves."""
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with config.change_flags(cxx=""), np.errstate(all="ignore"):
            yield
    finally:
        logger.setLevel(level)


class _Interrupt(BaseException):
    """Ctrl-C, under a name that PyMC does not catch."""


@contextmanager
def _interruptible() -> Iterator[None]:
    """PyMC takes Ctrl-C to mean "enough draws", and would go on with a part of the chains."""

    def interrupt(*_: object) -> None:
        raise _Interrupt

    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    try:
        signal.signal(signal.SIGINT, interrupt)
        yield
    except _Interrupt:
        raise KeyboardInterrupt from None
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
