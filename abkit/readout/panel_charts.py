"""Small charts that stand side by side in a window and one above the other on a phone."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import FuncFormatter, MaxNLocator

from abkit.names import printable
from abkit.readout.charts import COLOURS, PHONE_INCHES, chart, percent_ticks, svg
from abkit.result import Effect, Interval, MetricPrior

MOST_WIDTHS = 3  # how many times the median bounds' reach the axis shows

Point = tuple[str, float | None, Interval | None, float | None]  # when, estimate, bounds, truth


def series_plot(title: str, points: Sequence[Point]) -> Markup:
    """The first days' bounds may run off the chart, so that they do not flatten the later ones."""
    rows = [(value, *(bounds or (None, None)), true) for _, value, bounds, true in points]
    estimate, low, high, truth = np.array(rows, float).T
    places = np.arange(len(points))
    with chart(2.3, PHONE_INCHES, fitted=False) as figure:
        axes = figure.add_axes((0.15, 0.12, 0.83, 0.76))
        axes.axhline(0, color=COLOURS["muted"], linewidth=1)
        axes.fill_between(places, low, high, color=COLOURS["muted"], alpha=0.2, linewidth=0)
        axes.plot(places, estimate, ".-", color=COLOURS["ink"], markersize=4, linewidth=1.2)
        axes.plot(places, truth, "x", color=COLOURS["ink"], markersize=7, mew=1.4)
        if len(reaches := np.fmax(-low, high)[np.isfinite(low + high)]):
            most = max(MOST_WIDTHS * np.median(reaches), reaches[-1], np.nanmax(np.abs(estimate)))
            if most > 0:
                axes.set_ylim(*np.clip(axes.get_ylim(), -1.1 * most, 1.1 * most))
        ends = sorted({0, len(points) - 1})
        axes.set_xticks(ends, [printable(points[place][0]) for place in ends])
        for label, side in zip(axes.get_xticklabels(), ("left", "right"), strict=False):
            label.set_horizontalalignment(side)  # type: ignore[arg-type]
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: _tick(value)))
        axes.set_title(title)
        axes.grid(axis="y")
        return svg(figure, f"{title}: the effect with its bounds.")


def belief_plot(prior: MetricPrior, effect: Effect) -> Markup:
    """The prior, this experiment's evidence and the posterior, each scaled to the same height."""
    from abkit.bayes.priors import mixture_of

    assert effect.posterior and effect.adjusted and effect.adjusted.lift is not None  # noqa: PT018
    lift, error, before = effect.adjusted.lift, effect.posterior.estimate_se, mixture_of(prior)
    marks = [0, lift - 3 * error, lift + 3 * error, *effect.posterior.lift_ci]
    marks += [float(before.quantile(share)) for share in (0.1, 0.9)]
    peaks = [np.linspace(*effect.posterior.lift_ci, 101), np.linspace(marks[-2], marks[-1], 101)]
    places = np.sort(np.concatenate([np.linspace(min(marks), max(marks), 201), *peaks]))
    logs = np.array(
        [
            before.log_density(places),
            -(((places - lift) / error) ** 2) / 2,
            before.given(lift, error).log_density(places),
        ]
    )
    believed, seen, after = np.exp(logs - logs.max(axis=1, keepdims=True))
    with chart(2.3, PHONE_INCHES, fitted=False) as figure:
        axes = figure.add_axes((0.05, 0.2, 0.9, 0.66))
        axes.axvline(0, color=COLOURS["line"], linewidth=1)
        axes.fill_between(places, believed, color=COLOURS["muted"], alpha=0.3, lw=0, label="Prior")
        axes.plot(places, seen, "--", color=COLOURS["muted"], label="This test")
        axes.plot(places, after, color=COLOURS["ink"], label="Posterior")
        axes.set(yticks=[], ylim=(0, 1.05), xlabel="Lift")
        axes.spines["left"].set_visible(False)
        percent_ticks(axes)
        figure.legend(loc="upper center", ncols=3, columnspacing=1.2, borderaxespad=0)
        return svg(figure, "The prior, this experiment's estimate and the posterior.")


def _tick(value: float) -> str:
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1000 * size:
            return f"{value / size:g}{letter}"
    return f"{value:.3g}"
