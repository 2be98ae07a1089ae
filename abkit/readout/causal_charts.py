"""The charts of `long-term` and `impact`."""

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import MaxNLocator, PercentFormatter

from abkit.causal.results import Overlap, Trend
from abkit.readout.charts import COLOURS, chart, svg


def weeks_plot(trend: Trend) -> Markup:
    with chart(2.6) as figure:
        panels = {"Each week": trend.weekly, "So far": trend.cumulative}
        for axes, (title, series) in zip(figure.subplots(1, 2), panels.items(), strict=True):
            weeks = [int(each.period or 0) for each in series]
            low, high = np.array([each.band for each in series]).T
            axes.axhline(0, color=COLOURS["muted"], linewidth=1)
            axes.fill_between(weeks, low, high, color=COLOURS["muted"], alpha=0.2, linewidth=0)
            axes.plot(weeks, [each.estimate for each in series], ".-", color=COLOURS["ink"])
            axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
            axes.set_xlabel("Week since entry")
            axes.set_title(title)
            axes.grid(axis="y")
        return svg(figure, "The effect by week with its band; the table has the same numbers.")


def overlap_plot(overlap: Overlap) -> Markup:
    edges = np.linspace(0, 1, len(overlap.treated) + 1)
    with chart(2.4) as figure:
        axes = figure.subplots()
        sides = ("Untreated", overlap.untreated, "worse"), ("Treated", overlap.treated, "better")
        for label, counts, colour in sides:
            axes.stairs(counts, edges, color=COLOURS[colour], linewidth=2, label=label)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.set(xlabel="Chance of treatment, given the covariates", ylabel="Units", xlim=(0, 1))
        axes.legend()
        return svg(figure, "How the chance of treatment is spread among treated and untreated.")
