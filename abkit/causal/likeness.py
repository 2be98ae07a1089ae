"""Whether the history is enough like the experiment for its index to carry over."""

import numpy as np

from abkit.arrays import Floats
from abkit.causal.surrogate import Samples, SurrogateIndex
from abkit.errors import InputError, listed
from abkit.result import Check

OUTSIDE_WARNS, OUTSIDE_REFUSED = 0.01, 0.10
SCALE_WARNS, SCALE_REFUSED, SCALE_Z, FEWEST_FOR_SCALE = 1.25, 2.5, 3.0, 10
MEND = "Check that both tables measure each surrogate and covariate alike"


def likeness_checks(
    index: SurrogateIndex, samples: Samples, names: list[str], source: str
) -> list[Check]:
    """Refuses a history that is too unlike."""
    new, past = samples.experiment[samples.among, : len(names)], samples.history[:, : len(names)]
    checks = [_overlap_check(index.outside, new, past, names, source)]
    arm = samples.trial.arm[samples.among]
    for name, here, there in zip(names, new.T, past.T, strict=True):
        # A history may have had what any one arm has.
        pairs = (_scale(here[arm == each], there) for each in np.unique(arm))
        least, ratio = min(pairs)
        finding = f"Values of {name!r} other than 0 run {ratio:.3g} times as large in {source}"
        if least > SCALE_REFUSED:
            raise InputError(
                f"No overlap: {finding[0].lower()}{finding[1:]} as in the experiment. {MEND}: in "
                "the same units, and over as many days."
            )
        if least > SCALE_WARNS:
            checks.append(Check("history_scale", "warn", None, f"{finding}. {MEND}."))
        if (share := np.isnan(here).mean()) > OUTSIDE_WARNS:
            message = (
                f"{name!r} is empty for {share:.0%} of units, taken as nothing to measure. If it "
                "only went unrecorded, the forecast misses their effect through it."
            )
            checks.append(Check("empty_surrogate", "warn", None, message))
    return checks


def _scale(new: Floats, past: Floats) -> tuple[float, float]:
    """The least factor by which typical sizes surely differ, and the history's over the other's.

    A history on a wider scale surrounds the experiment, so overlap does not show it.
    """
    logs = [np.log(np.abs(each[np.abs(each) > 0])) for each in (new, past)]
    if min(map(len, logs)) < FEWEST_FOR_SCALE:
        return 1.0, 1.0
    gap = logs[1].mean() - logs[0].mean()
    se = np.sqrt(sum(each.var(ddof=1) / len(each) for each in logs))
    return float(np.exp(abs(gap) - SCALE_Z * se)), float(np.exp(gap))


def _overlap_check(
    outside: float, new: Floats, past: Floats, names: list[str], source: str
) -> Check:
    beyond = ((new < np.fmin.reduce(past)) | (new > np.fmax.reduce(past))).mean(axis=0)
    # A small history misses about 2 in every n values by chance.
    beyond -= 10 / np.maximum((~np.isnan(past)).sum(axis=0), 50)
    if (share := max(outside, float(beyond.max()))) > OUTSIDE_REFUSED:
        strays = [name for name, each in zip(names, beyond, strict=True) if each > OUTSIDE_WARNS]
        where = f", notably in {listed(strays)}" if strays else ""
        raise InputError(
            f"No overlap: {source} has hardly a unit like {share:.0%} of the experiment's{where}, "
            f"so a forecast would be a guess. {MEND}, or use a history of similar units."
        )
    message = f"{outside:.1%} of the experiment's units have few like them in the history."
    return Check("history_overlap", "warn" if outside > OUTSIDE_WARNS else "pass", None, message)
