"""Run a simulated experiment and write its files."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from abkit.addresses import refuse_databases
from abkit.errors import unknown
from abkit.names import printable
from abkit.spark.session import on_spark, session
from abkit.splits import Split, check_arm_names, comma_list, shares_of
from abkit.workflows.progress import progress_bars
from abkit.workflows.purchase_logs import input_errors
from abkit.workflows.simulated_files import COMMAND, paths_in, write_files
from abkit.workflows.stamped_files import replacing, writer_of
from simulations import Design, SimulationError, load_scenario
from simulations.arms import ARM_NAMES, guest_modules, is_arm
from simulations.cohort import Part
from simulations.design import arm_names
from simulations.experiment import Experiment, Spread
from simulations.history import People
from simulations.scenario import Scenario
from simulations.scenario_files import DEFAULT, changed
from simulations.truth import Effect

CONTENTS = {
    "events": "a row a visit",
    "history": "an earlier cohort, followed to the horizon",
    "purchases": "a row a line bought before the experiment",
    "products": "the catalog",
    "truth": "the true effects",
}


@dataclass(frozen=True)
class Simulation:
    """What was run, where its files are, and the true effects."""

    design: Design
    effects: list[Effect]
    results: Path
    events: Path
    truth: Path
    history: Path | None = None
    purchases: Path | None = None
    products: Path | None = None

    def __str__(self) -> str:
        design = self.design
        arms = ", ".join(
            f"{arm} {100 * share:.3g}%" + (" (control)" if arm == design.control else "")
            for arm, share in design.shares.items()
        )
        weeks = "1 week" if design.weeks == 1 else f"{design.weeks} weeks"
        results = shlex.quote(str(self.results))
        lines = [
            f"Simulated {design.customers:,} customers for {weeks}, seed {design.seed}: {arms}.",
            f"Wrote {self.results} (a row a {design.randomise})",
            *(f"      {getattr(self, k)} ({v})" for k, v in CONTENTS.items() if getattr(self, k)),
            f"Next: abkit analyze {results}",
        ]
        if self.history:
            history = shlex.quote(str(self.history))
            lines.append(f"      abkit long-term {results} --history {history}")
        elif writer_of(stale := self.results.with_name("history.parquet")) == COMMAND:
            lines.insert(-1, f"{stale} is from an earlier run, and does not go with these.")
        page = shlex.quote(str(self.results.with_name("readout.html")))
        lines.append(f"      abkit readout {results} --out {page}")
        return "\n".join(map(printable, lines))


def simulate(
    arms: str | Sequence[str] | None = None,
    *,
    control: str | None = None,
    customers: int = 20_000,
    weeks: int = 4,
    split: Split | None = None,
    scenario: str | Path | Scenario = DEFAULT,
    horizon: int | None = None,
    randomise: str = "customer",
    placements: str | Sequence[str] | None = None,
    purchases: bool = False,
    seed: int = 0,
    out: str | Path = ".",
    engine: str | None = None,
    master: str | None = None,
    progress: bool = False,
) -> Simulation:
    """Simulate an experiment; write results.parquet, events.parquet and truth.json to `out`.

    `scenario` is a preset or a TOML file, and its arms run unless `arms` names others. `split`
    gives their weights, in order ("90,10") or by name ("ptop=90,trex=10"). `horizon`, in weeks from
    the start, adds long-term truth and history.parquet; `purchases` adds the purchase log and the
    catalog. `engine="spark"` runs the customers on the executors of `master`, or of the active
    session, and writes the same files. `progress` draws bars on stderr.
    """
    refuse_databases(scenario)
    is_on_spark = on_spark(engine, master)
    with input_errors(also=SimulationError), progress_bars(progress) as show:
        shop = load_scenario(scenario)
        if placements is not None:
            shop = changed(shop, "--placements", widget={"placements": comma_list(placements)})
        policies = comma_list(shop.arms if arms is None else arms)
        if strange := [name for name in policies if not is_arm(name)]:
            raise unknown("arm", strange[0], [*ARM_NAMES, "a saved model's folder", "module:Class"])
        check_arm_names(arm_names(policies))
        design = Design.of(
            policies,
            customers=customers,
            weeks=weeks,
            seed=seed,
            control=control,
            split=None if split is None else shares_of(split, arm_names(policies)),
            scenario=shop,
            randomise=randomise,
            horizon=horizon,
        )
        experiment = Experiment(design, show)
        paths = paths_in(Path(out).expanduser(), bool(design.horizon), bool(purchases))
        executors = _on_executors(master, experiment) if is_on_spark else nullcontext()
        with replacing(COMMAND, paths) as scratch, executors as spread:
            write_files(scratch, experiment, spread)
    return Simulation(design, experiment.truth.effects(), **paths)


@contextmanager
def _on_executors(master: str | None, experiment: Experiment) -> Iterator[Spread]:
    with session(master) as spark:
        from abkit.spark.simulation import spread

        send = partial(spread, spark, guest_modules(experiment.arms.values()))
        yield lambda work, cohorts, report: send(partial(_refusing, work), cohorts, report)


def _refusing(work: Callable[[People], Part], people: People) -> Part:
    """Of an executor's errors, only an InputError comes back as it was."""
    with input_errors(also=SimulationError):
        return work(people)
