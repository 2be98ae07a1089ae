"""Many saved results as one index, with a page for each."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from abkit.errors import InputError
from abkit.readout import formats
from abkit.readout.document import Document, Grid, Points, Report, Section
from abkit.readout.pages import render_template
from abkit.readout.saved import Saved
from abkit.readout.view import VERDICTS, view_of
from abkit.result import Result

INDEX_FORMAT = 1
HEADER = ["Experiment", "Arm", "Verdict", "Primary metric", "Lift", "Interval", "Units", "Checks"]
HEALTH = {"pass": "passed", "warn": "warning", "fail": "failed"}
OUR_MARK = "<footer>Written by abkit "


@dataclass(frozen=True, repr=False)
class Index(Report):
    """Saved as HTML, it links to pages in a folder beside it: NAME-pages for NAME.html."""

    results: dict[str, Saved]
    notes: list[str]

    def records(self) -> list[dict[str, object]]:
        return [record for record, _ in self._rows()]

    def json_value(self) -> object:
        return {"format": INDEX_FORMAT, "experiments": self.records(), "notes": self.notes}

    def document(self) -> Document:
        rows = [[*row[:4], f"{row[4]} ({row[5]})" if row[5] else row[4]] for _, row in self._rows()]
        sections = [Section("", [Grid("", HEADER[:5], rows), Points(self.notes)])]
        return Document("Experiments", self._subtitle(), sections)

    def render(self, format: str = "table") -> str:
        return self._page({}) if format == "html" else super().render(format)

    def save(self, path: str | Path) -> None:
        path = Path(path).expanduser()
        if formats.format_of(path) != "html":
            return super().save(path)
        folder, pages = path.with_name(f"{path.stem}-pages"), dict[str, Path]()
        for name in self.results:
            stem = re.sub(r"[^\w-]+", "-", name).strip("-")[:60].lower() or "experiment"
            while (page := folder / f"{stem}.html") in pages.values():
                stem += "_"
            if page.is_file() and OUR_MARK.encode() not in page.read_bytes()[-200:]:
                raise InputError(f"{page} exists and abkit did not write it. Choose another --out.")
            pages[name] = page
        for name, page in pages.items():
            self.results[name].save(page)
        links = {name: f"{quote(folder.name)}/{quote(page.name)}" for name, page in pages.items()}
        return formats.save(lambda _: self._page(links), path)

    def _subtitle(self) -> str:
        count = len(self.results)
        return f"{count} saved result{'s' * (count != 1)}. An invalid arm shows no lift."

    def _page(self, links: dict[str, str]) -> str:
        values = {"header": HEADER, "rows": self._rows(), "links": links, "notes": self.notes}
        return render_template("index.html.j2", subtitle=self._subtitle(), **values)

    def _rows(self) -> list[tuple[dict[str, object], list[str]]]:
        """For each arm and primary metric, its numbers and its cells."""
        rows = []
        empty = dict.fromkeys(["experiment", "arm", "verdict", "metric", "estimate", "lift"])
        empty |= dict.fromkeys(["lift_ci_low", "lift_ci_high", "units", "checks"])
        for name, result in self.results.items():
            units = result.units if isinstance(result.units, int) else sum(result.units.values())
            shared = empty | {"experiment": name, "units": units}
            if not isinstance(result, Result):
                kind = f"{result.kind.replace('_', '-').capitalize()} only"
                rows.append((shared, [name, "", kind, "", "", "", f"{units:,}", ""]))
                continue
            view = view_of(result)
            lower = {metric.name for metric in result.metrics if metric.better == "lower"}
            harmed = {
                line.effect.arm
                for block in view.arms
                for line in block.lines
                if (line.role, line.reading) == ("guardrail", "worse")
            }
            for call in view.calls:
                arm, verdict = call.decision.arm, call.decision.verdict
                record = shared | {"arm": arm, "verdict": verdict, "checks": view.health[0]}
                said = VERDICTS[verdict] + " (guardrail worse)" * (arm in harmed)
                start, end = [name, arm, said], [f"{units:,}", HEALTH[view.health[0]]]
                if not call.primary:
                    rows.append((record, [*start, "", "", "", *end]))
                for line in call.primary:
                    adjusted, corrected = line.effect.adjusted, line.effect.corrected
                    assert adjusted and corrected  # noqa: PT018
                    low, high = corrected.lift_ci or (None, None)
                    numbers = {"metric": line.label, "estimate": adjusted.estimate}
                    numbers |= {"lift": adjusted.lift, "lift_ci_low": low, "lift_ci_high": high}
                    label = line.label + " (lower is better)" * (line.label in lower)
                    rows.append((record | numbers, [*start, label, *line.headline, *end]))
        return rows
