"""What experiment to run, checked before any work is done."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from simulations.arms import ARM_NAMES, is_arm
from simulations.errors import SimulationError, check_seed, check_whole
from simulations.scenario import Scenario
from simulations.scenario_files import DEFAULT, load_scenario

USUAL_CONTROL = "ptop"
MOST_ARMS = 50
LONGEST_HORIZON = 104
UNITS = ("customer", "visit")


@dataclass(frozen=True)
class Design:
    """Build one with `Design.of`."""

    policies: dict[str, str]  # by arm
    shares: dict[str, float]  # by arm, summing to 1
    control: str
    customers: int
    weeks: int
    seed: int
    scenario: Scenario
    randomise: str  # one of UNITS
    horizon: int | None  # weeks from the start

    @classmethod
    def of(
        cls,
        policies: Sequence[str],
        *,
        customers: int,
        weeks: int = 4,
        seed: int = 0,
        control: str | None = None,
        split: Sequence[float] | None = None,
        scenario: str | Path | Scenario = DEFAULT,
        randomise: str = "customer",
        horizon: int | None = None,
    ) -> "Design":
        """`split` holds a positive weight for each arm; without it the arms are equal."""
        arms, scenario = arm_names(policies), load_scenario(scenario)
        check_whole("customers", customers, 10, 10_000_000)
        check_whole("weeks", weeks, 1, 52)
        check_seed(seed)
        if randomise not in UNITS:
            raise SimulationError(f"Randomise by {' or by '.join(UNITS)}, not by {randomise!r}.")
        if horizon is not None:
            check_whole("horizon", horizon, weeks + 1, LONGEST_HORIZON)
            if randomise == "visit":
                raise SimulationError(
                    "Customers randomised by visit see every arm, so no arm has a long-term "
                    "outcome. Leave out the horizon, or randomise by customer."
                )
        if control is None:
            control = next(
                arm for arm in (scenario.control, USUAL_CONTROL, arms[-1]) if arm in arms
            )
        if control not in arms:
            raise SimulationError(
                f"The control {control!r} is not one of the arms: {', '.join(arms)}."
            )
        return cls(
            policies=dict(zip(arms, policies, strict=True)),
            shares=_shares(arms, [1.0] * len(arms) if split is None else split),
            control=control,
            customers=int(customers),
            weeks=int(weeks),
            seed=int(seed),
            scenario=scenario,
            randomise=randomise,
            horizon=horizon and int(horizon),
        )

    @property
    def salt(self) -> str:
        return f"experiment-{self.seed}"

    @property
    def days(self) -> int:
        return 7 * self.weeks

    @property
    def later_days(self) -> int:
        """From the experiment's end to the horizon."""
        return 7 * (self.horizon or self.weeks) - self.days


def arm_names(policies: Sequence[str]) -> list[str]:
    """An arm is named after its policy; a repeat gets a number: ptop, ptop_2."""
    if not 2 <= len(policies) <= MOST_ARMS:
        raise SimulationError(
            f"An experiment needs from 2 to {MOST_ARMS} arms, such as trex,ptop, "
            f"not {len(policies)}. For an A/A test, list a policy twice."
        )
    names: list[str] = []
    for policy in policies:
        if not is_arm(policy):
            raise SimulationError(
                f"The arm {policy!r} is no saved model's folder, no module:Class, and not one of: "
                f"{', '.join(ARM_NAMES)}."
            )
        numbered = (f"{policy}_{number}" for number in range(2, MOST_ARMS + 1))
        names.append(next(name for name in (policy, *numbered) if name not in names))
    return names


def _shares(arms: list[str], weights: Sequence[float]) -> dict[str, float]:
    total = sum(weights)
    if len(weights) != len(arms) or not all(w > 0 for w in weights) or not math.isfinite(total):
        raise SimulationError(
            f"The split needs a positive number for each of the {len(arms)} arms "
            f"({', '.join(arms)}), not {','.join(f'{weight:g}' for weight in weights)}."
        )
    return {arm: weight / total for arm, weight in zip(arms, weights, strict=True)}
