"""Scenarios as TOML: the presets in the package, and users' files."""

from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from simulations.errors import SimulationError
from simulations.scenario import SCENARIO_FORMAT, Scenario

PRESET_FOLDER = Path(__file__).parent / "scenarios"
PRESETS = tuple(sorted(path.stem for path in PRESET_FOLDER.glob("*.toml")))
DEFAULT = "default"
MOST_BYTES = 5_000_000
MOST_BASES = 10


def load_scenario(source: str | Path | Scenario = DEFAULT) -> Scenario:
    """A preset by name, or a file. What a file leaves out comes from its `base`."""
    if isinstance(source, Scenario):
        return source
    return _preset(source) if source in PRESETS else _validated(_path(source, Path()))


def changed(scenario: Scenario, origin: str = "The scenario", **tables: Any) -> Scenario:
    """With some keys replaced: `changed(scenario, long_term={"habit": 0.5})`."""
    return _converted(_merged(msgspec.to_builtins(scenario), tables), origin)


def scenario_text(scenario: Scenario) -> str:
    """TOML that needs no base. TOML writers would give each category a dozen lines."""
    lines = []
    for name, value in msgspec.to_builtins(scenario).items():
        lines += (
            ["", f"[{name}]", *_pairs(value)] if isinstance(value, dict) else _pairs({name: value})
        )
    return "\n".join(lines) + "\n"


@cache
def _preset(name: str) -> Scenario:
    return _validated(_path(name, Path()))


def _path(source: str | Path, folder: Path) -> Path:
    if source in PRESETS:
        return PRESET_FOLDER / f"{source}.toml"
    return folder / Path(source).expanduser()


def _validated(path: Path) -> Scenario:
    return _converted(_keys(path, MOST_BASES), str(path))


def _keys(path: Path, bases_left: int) -> dict[str, Any]:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise SimulationError(f"{path} is over the {MOST_BYTES:,} bytes a scenario may have.")
        keys = msgspec.toml.decode(path.read_text("utf-8-sig"), type=dict[str, Any])
    except OSError as error:
        raise SimulationError(
            f"Cannot read the scenario {path}: {error.strerror}. "
            f"Give a TOML file, or one of: {', '.join(PRESETS)}."
        ) from error
    except (UnicodeError, msgspec.DecodeError, RecursionError) as error:
        raise SimulationError(f"The scenario {path} is not TOML in UTF-8: {error}.") from error
    if (version := keys.get("format", SCENARIO_FORMAT)) != SCENARIO_FORMAT:
        raise SimulationError(
            f"{path} has format {version!r}, not {SCENARIO_FORMAT}. A newer abkit may read it."
        )
    if path == _path(DEFAULT, Path()):
        return keys
    base = keys.pop("base", DEFAULT)
    if not isinstance(base, str) or not bases_left:
        raise SimulationError(
            f"{path}: `base` must name a preset or another file, at most {MOST_BASES} deep."
        )
    return _merged(_keys(_path(base, path.parent), bases_left - 1), keys)


def _merged(base: dict[str, Any], keys: dict[str, Any]) -> dict[str, Any]:
    return base | {
        name: base[name] | value
        if isinstance(value, dict) and isinstance(base.get(name), dict)
        else value
        for name, value in keys.items()
    }


def _converted(keys: dict[str, Any], origin: str) -> Scenario:
    try:
        return msgspec.convert(keys, Scenario)
    except msgspec.ValidationError as error:
        cause = str(error).replace("`$.", "`").replace("Object contains unknown field", "No key")
        raise SimulationError(f"{origin}: {cause}. docs/scenarios.md lists the keys.") from error


def _pairs(table: dict[str, Any]) -> list[str]:
    return [f"{name} = {_value(value)}" for name, value in table.items()]


def _value(value: Any) -> str:
    if isinstance(value, list | tuple) and value and isinstance(value[0], dict):
        return "[\n" + "".join(f"  {{ {', '.join(_pairs(row))} }},\n" for row in value) + "]"
    # JSON's text, numbers and lists are TOML's too, but for one control character.
    return (
        msgspec.json.format(msgspec.json.encode(value), indent=0)
        .decode()
        .replace("\x7f", r"\u007f")
    )
