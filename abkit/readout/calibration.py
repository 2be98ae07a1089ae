"""How alike a purchase log and the shop fitted to it are."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from abkit import digits
from abkit.readout.document import Card, Chart, Document, Grid, Points, Report, Section

if TYPE_CHECKING:
    from simulations.calibration.likeness import Likeness

FORMAT = 1
TITLE = "A simulated shop against"
LEAST_SIMILARITY = 0.9
MOST_GAP = 0.1


@dataclass(frozen=True, repr=False)
class Calibration(Report):
    source: str
    likeness: "Likeness"
    is_held_out: bool
    notes: list[str]

    def records(self) -> Sequence[Mapping[str, object]]:
        """For a distribution, `real` and `simulated` are its medians."""
        rows = [
            (each.measure, each.real_median, each.simulated_median, each.similarity, None)
            for each in self.likeness.distributions
        ]
        gaps = [(name, *pair, None, _gap(*pair)) for name, pair in self.likeness.figures.items()]
        keys = ("measure", "real", "simulated", "similarity", "gap")
        return [dict(zip(keys, row, strict=True)) for row in (*rows, *gaps)]

    def json_value(self) -> object:
        head = {"format": FORMAT, "source": self.source, "held_out": self.is_held_out}
        return head | {"measures": self.records(), "notes": self.notes}

    @property
    def misses(self) -> list[str]:
        return [
            each.measure
            for each in self.likeness.distributions
            if each.similarity < LEAST_SIMILARITY
        ] + [
            name for name, pair in self.likeness.figures.items() if not abs(_gap(*pair)) <= MOST_GAP
        ]

    def document(self) -> Document:
        distributions = [
            [
                each.measure,
                _number(each.real_median),
                _number(each.simulated_median),
                f"{math.floor(1e3 * each.similarity) / 1e3:.3f}",
            ]
            for each in self.likeness.distributions
        ]
        figures = [
            [name, *map(_number, pair), f"{gap:+.1%}" if math.isfinite(gap := _gap(*pair)) else ""]
            for name, pair in self.likeness.figures.items()
        ]
        bar = f"a similarity of {LEAST_SIMILARITY:.2f} or more, or a gap within {MOST_GAP:.0%}"
        if misses := self.misses:
            advice = "Do not lean on the shop for questions that turn on them."
            reasons = [f"These lack {bar}: {', '.join(misses)}. {advice}"]
            card = Card("The shop differs from the log on some measures", reasons, "warn")
        else:
            card = Card("The shop resembles the log", [f"Every measure has {bar}."], "pass")
        log = "a log that it was not" if self.is_held_out else "the log that it was"
        header = ["Measure", "Real median", "Simulated median", "Similarity"]
        caption = "The share at or below each value. Similarity is 1 less the widest gap."
        return Document(
            f"{TITLE} {self.source}",
            f"Scored on {log} fitted to.",
            [
                Section("", [card]),
                Section(
                    "Distributions", [Grid("", header, distributions), Chart(self._draw, caption)]
                ),
                Section("Figures", [Grid("", ["Measure", "Real", "Simulated", "Gap"], figures)]),
                *[Section("Notes", [Points(self.notes)])] * bool(self.notes),
            ],
        )

    def _draw(self) -> str:
        from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

        from abkit.readout.charts import COLOURS, chart, svg

        curves = self.likeness.distributions
        rows = len(curves) // 2 + 1
        with chart(1.9 * rows) as figure:
            panels = figure.subplots(rows, 2).ravel()
            for axes, each in zip(panels, curves, strict=False):
                shown = each.points > 0
                for shares, style, colour, label in (
                    (each.real_shares, "-", "ink", "Real"),
                    (each.simulated_shares, "--", "better", "Simulated"),
                ):
                    points = each.points[shown], shares[shown]
                    axes.step(*points, style, where="post", color=COLOURS[colour], label=label)
                axes.set(title=each.measure.capitalize(), xscale="log", ylim=(0, 1.02))
                decades = math.log10(each.points[-1] / each.points[shown][0])
                axes.xaxis.set_major_locator(LogLocator(subs=(1,) if decades > 2 else (1, 2, 5)))
                axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: _tick(value)))
                axes.xaxis.set_minor_formatter(NullFormatter())
                axes.yaxis.set_major_formatter(PercentFormatter(1))
            for axes in panels[len(curves) :]:
                axes.axis("off")
            panels[-1].legend(*panels[0].get_legend_handles_labels(), loc="center")
            return svg(
                figure, "Real and simulated distributions; the table gives their similarity."
            )


def is_report(page: Path) -> bool:
    return f"<title>{TITLE}".encode() in page.read_bytes()


def _gap(real: float, simulated: float) -> float:
    return simulated / real - 1 if real else math.nan


def _tick(value: float) -> str:
    return (
        f"{value / 1e6:g}M"
        if value >= 1e6
        else f"{value / 1e3:g}k"
        if value >= 1e3
        else f"{value:g}"
    )


def _number(value: float) -> str:
    if not math.isfinite(value):
        return digits.MISSING
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
