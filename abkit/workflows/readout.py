"""abkit.make_readout: the whole page from data or from saved results, or an index of many."""

import glob
from itertools import takewhile
from pathlib import Path
from typing import Any

from msgspec import structs

from abkit.addresses import address_of, without_secrets
from abkit.causal.results import Impact, LongTerm
from abkit.errors import InputError, listed
from abkit.provenance import command_words, is_path
from abkit.readout.index import Index
from abkit.readout.saved import Saved, read_saved
from abkit.readout.whole import Readout
from abkit.result import Result

MOST_RESULTS = 2_000


def make_readout(
    source: Any,
    *,
    history: Any = None,
    outcome: str | None = None,
    surrogates: Any = None,
    backtests: Any = None,
    horizon: int | None = None,
    long_term: bool | None = None,
    **options: Any,
) -> Saved | Index:
    """The readout of one experiment, or an index of several.

    `source` is data, as `abkit.analyze` takes it with the same `options`; or results, as objects,
    JSON files or a folder of those. From data, the long term is added if there are weekly columns
    or a `history`; `long_term` insists on it or leaves it out.

        abkit.make_readout("results.parquet").save("readout.html")
    """
    later = {"history": history, "outcome": outcome, "surrogates": surrogates}
    later |= {"backtests": backtests, "horizon": horizon}
    given = list(source) if isinstance(source, list | tuple) else [source]
    results, others, notes = _gathered(given)
    if not results:
        from abkit.workflows.readout_of_data import readout_of_data

        return readout_of_data(source, options, later, long_term)
    if others:
        raise InputError(
            f"{listed(others)} holds no saved result, and the others do. Pass either data or "
            "what analyze, long-term or readout wrote as JSON."
        )
    asked = options | later | {"long_term": long_term}
    if flags := [name for name, value in asked.items() if _is_set(value)]:
        raise InputError(
            f"A saved result cannot be analysed again, so {listed(flags)} cannot apply. "
            "Pass the data instead."
        )
    is_folder = any(is_path(each) and Path(each).expanduser().is_dir() for each in given)
    if not is_folder and len(results) == 2:
        first, second = sorted(results.values(), key=lambda each: isinstance(each, LongTerm))
        if isinstance(first, Result) and isinstance(second, LongTerm):
            return _joined(first, second, given)
    if not is_folder and len(results) == 1:
        return next(iter(results.values()))
    return Index(_paired(results), notes)


def _is_set(value: Any) -> bool:
    return value is not None and not (isinstance(value, dict | list) and not value)


def _gathered(given: list[Any]) -> tuple[dict[str, Saved], list[str], list[str]]:
    """The results by name, the sources that hold none, and notes on the files passed over."""
    results: dict[str, Saved] = {}
    others, passed = [], []
    for number, each in enumerate(given, 1):
        found: dict[str, Saved] = {}
        if isinstance(each, Result | LongTerm | Impact):
            found[f"Result {number}"] = each
        elif is_path(each) and not address_of(each):
            for path in _candidates(Path(each).expanduser()):
                if saved := read_saved(path):
                    found[str(path)] = saved
                else:
                    passed.append(str(path))
        results |= found
        others += [] if found else [without_secrets(each) if is_path(each) else "a frame"]
    return results, others, [f"Passed over, as no results: {listed(passed)}."] * bool(passed)


def _candidates(path: Path) -> list[Path]:
    if path.is_dir():
        found = [each for each in path.rglob("*") if each.suffix.lower() == ".json"]
        paths = sorted(p for p in found if not any(n[0] == "." for n in p.relative_to(path).parts))
    else:
        paths = [path] if path.exists() else sorted(map(Path, glob.glob(str(path))))  # noqa: PTH207
    if len(paths) > MOST_RESULTS and any(map(read_saved, paths[:10])):
        raise InputError(f"{path} has over {MOST_RESULTS:,} results. Index fewer at a time.")
    return paths


def _is_same_experiment(result: Result, later: LongTerm) -> bool:
    return (result.control, result.units) == (later.control, later.units)


def _joined(result: Result, later: LongTerm, sources: list[Any]) -> Readout:
    if not _is_same_experiment(result, later):
        raise InputError(
            f"The analysis has units {result.units} with the control {result.control!r}, but the "
            f"long-term result has {later.units} with {later.control!r}. Pass results of one "
            "experiment, made with the same --control and --where."
        )
    whole = Readout.of(result, later, [])
    matched = f"The long-term result, of {later.source}, was saved apart. Its arms' sizes match."
    whole.notes = [*whole.notes, matched]
    if whole.provenance:
        words = command_words("readout", sources, {})
        whole.provenance = structs.replace(whole.provenance, joined_by=words)
    return whole


def _paired(results: dict[str, Saved]) -> dict[str, Saved]:
    """A long-term result joins the one analysis of the same data in its folder, if there is one."""
    pairs = [
        (name, later_name)
        for later_name, later in results.items()
        if isinstance(later, LongTerm)
        for name, each in results.items()
        if type(each) is Result and _is_same_experiment(each, later)
        if each.source == later.source and Path(name).parent == Path(later_name).parent
    ]
    names, kept = [name for pair in pairs for name in pair], dict[str, Any](results)
    for name, later_name in pairs:
        if names.count(name) == names.count(later_name) == 1:
            sources = [name, later_name] if Path(name).is_file() else [None]
            kept[name] = _joined(kept[name], kept.pop(later_name), sources)
    folders = zip(*(Path(name).parent.parts for name in kept), strict=False)
    shared = len([*takewhile(lambda names: len(set(names)) == 1, folders)])
    short = {name: "/".join(Path(name).parts[shared:]) for name in kept}
    return {short[name].removesuffix(".json"): each for name, each in kept.items()}
