"""The readout: one HTML file that needs nothing else."""

from dataclasses import replace
from typing import NamedTuple

from markupsafe import Markup

from abkit.readout.health import advice_on
from abkit.readout.lines import Line
from abkit.readout.pages import render_template
from abkit.readout.view import ROLES, View, cumulative_series, view_of
from abkit.result import Effect, Interval, Result

# Charts are the slow part. Past these counts, the tables alone hold the numbers.
MOST_TIME_PLOTS, MOST_BELIEF_PLOTS, MOST_SEGMENT_PLOTS, MOST_ROWS_PLOTTED = 4, 4, 4, 200


class Plots(NamedTuple):
    overview: Markup | None = None
    arms: dict[int, Markup | None] = {}  # noqa: RUF012
    beliefs: list[tuple[Line, Markup]] = []  # noqa: RUF012
    periods: dict[int, list[Markup]] = {}  # noqa: RUF012
    segments: list[tuple[str, Markup | None]] = []  # noqa: RUF012


def page(result: Result) -> str:
    view = view_of(result)
    is_void = all(each.verdict == "invalid" for each in result.decision)
    plots = Plots() if is_void else _plots(result, view)
    return render_template(
        "readout.html.j2", view=view, plots=plots, advice=advice_on, void=is_void
    )


def notebook(result: Result) -> str:
    return render_template("notebook.html.j2", view=view_of(result), advice=advice_on)


def _plots(result: Result, view: View) -> Plots:
    from abkit.readout.effect_charts import interval_plot, reach_of  # a notebook shows no charts
    from abkit.readout.panel_charts import belief_plot

    lines = [line for block in view.arms for line in block.lines]
    by_metric: dict[str, list[Line]] = {}
    for line in lines:
        if line.role != "secondary":
            heading = f"{line.label} ({line.role})"
            by_metric.setdefault(heading, []).append(replace(line, label=line.effect.arm))
    reach, plotted = reach_of(lines), max(MOST_ROWS_PLOTTED // len(result.metrics), 1)
    arms = {
        place: interval_plot(
            [(title, [e for e in block.lines if e.role == role]) for role, title in ROLES.items()],
            reach,
        )
        for place, block in enumerate(view.arms[:plotted])
    }
    updated = [line for line in lines if line.effect.posterior and line.reading != "invalid"]
    updated = [line for line in updated if line.role == "primary"] or updated
    priors = result.prior.metrics if result.prior else {}
    return Plots(
        overview=interval_plot([*by_metric.items()]) if len(view.arms) > 1 else None,
        arms=arms,
        beliefs=[(e, belief_plot(priors[e.label], e.effect)) for e in updated[:MOST_BELIEF_PLOTS]],
        periods=_period_plots(result, view),
        segments=_segment_plots(view),
    )


def _period_plots(result: Result, view: View) -> dict[int, list[Markup]]:
    from abkit.readout.panel_charts import series_plot

    if result.timeline is None:
        return {}
    period = "day" if result.timeline.period_days == 1 else "period"
    whose = "Units that entered each" if result.timeline.basis == "entry" else "Each"
    panels = {
        "So far": cumulative_series(result.timeline),
        f"{whose} {period}": cumulative_series(result.timeline, daily=True),
    }
    valid = [
        (place, key)
        for place, key in enumerate(panels["So far"])
        if view.periods[place].lines[-1].reading != "invalid"
    ]
    return {
        place: [
            series_plot(title, [(start, *_amounts(effect), None) for start, effect in series[key]])
            for title, series in panels.items()
        ]
        for place, key in valid[:MOST_TIME_PLOTS]
    }


def _amounts(effect: Effect) -> tuple[float | None, Interval | None]:
    if effect.adjusted and effect.corrected:
        return effect.adjusted.estimate, effect.corrected.ci
    return None, None


def _segment_plots(view: View) -> list[tuple[str, Markup | None]]:
    """A plot for each primary metric and arm, with every segment's levels."""
    from abkit.readout.effect_charts import interval_plot

    plots: dict[str, list[tuple[str, list[Line]]]] = {}
    for block in view.segments:
        if 0 < len(block.lines) <= MOST_ROWS_PLOTTED and block.lines[0].role == "primary":
            effect = block.lines[0].effect
            title = f"{effect.metric} in {effect.arm}"
            plots.setdefault(title, []).append((block.first_column, block.lines))
    return [(title, interval_plot(plots[title])) for title in [*plots][:MOST_SEGMENT_PLOTS]]
