"""Results read back from the JSON that `analyze`, `long-term`, `impact` and `readout` write."""

import re
from pathlib import Path
from typing import Any

import msgspec

from abkit.causal.results import CAUSAL_FORMAT, Impact, LongTerm
from abkit.errors import InputError
from abkit.readout.whole import Readout
from abkit.result import RESULT_FORMAT, Result

MOST_RESULT_BYTES = 200_000_000
KINDS: dict[str, type[LongTerm | Impact]] = {"long_term": LongTerm, "impact": Impact}

Saved = Result | LongTerm | Impact


def read_saved(path: Path) -> Saved | None:
    """None if the file is something else: data, a prior, a truth.json."""
    try:
        if path.suffix.lower() != ".json" or not path.is_file():
            return None
        if path.stat().st_size > MOST_RESULT_BYTES:
            return None
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    # A shell on Windows saves what it redirects as UTF-16.
    is_wide = content[:2] in (b"\xff\xfe", b"\xfe\xff")
    text = content.decode("utf-16" if is_wide else "utf-8-sig", "replace")
    try:
        keys = msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        if re.match(r'\s*\{\s+"format": \d+,\s+"source"', text):
            raise _damaged(path, error) from error
        return None
    if "format" not in keys or "checks" not in keys or "effects" not in keys:
        return None
    kind: Any = KINDS.get(str(keys.get("kind")), Readout if "long_term" in keys else Result)
    if keys["format"] != (known := RESULT_FORMAT if issubclass(kind, Result) else CAUSAL_FORMAT):
        raise InputError(
            f"{path} has format {keys['format']!r}, not {known}. A newer abkit may read it."
        )
    try:
        saved: Saved = msgspec.convert(keys, kind, strict=False)
    except msgspec.ValidationError as error:
        raise _damaged(path, error) from error
    if isinstance(saved, Result) and not _is_whole(saved):
        raise _damaged(path, "its metrics, effects and verdicts do not match")
    return saved


def _is_whole(result: Result) -> bool:
    wanted = {(metric.name, each.arm) for metric in result.metrics for each in result.decision}
    return bool(wanted) and wanted == {(effect.metric, effect.arm) for effect in result.effects}


def _damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is not a whole result: {cause}. Write it again or remove it.")
