"""The charts of a comparison of recommenders."""

import math
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from abkit.names import printable
from abkit.readout.charts import COLOURS, chart, svg
from abkit.readout.evaluation import METRIC_NAMES, Evaluation

# Mid-tones, which read on light and dark pages. Markers tell the models apart without them.
PALETTE = (COLOURS["better"], COLOURS["worse"], "#2a9d78", "#a868c9", "#b8962e")
MARKERS = "osD^vPX"
LONGEST_LABEL = 28
BOX_KEYS = {"low": "whislo", "median": "med", "high": "whishi", "outliers": "fliers", "k": "label"}


def candidates(evaluation: Evaluation) -> Markup:
    with chart(3.4) as figure:
        axes = figure.subplots()
        _lines(axes, evaluation, evaluation.candidates, "k", "recall")
        axes.set(xlabel="Candidates", ylabel="Recall", xlim=(0, None), ylim=(0, None))
        _legend(figure, axes, evaluation)
        return svg(figure, "Recall of each model against the number of candidates")


def curves(evaluation: Evaluation) -> Markup:
    metrics = evaluation.metrics
    with chart(5.2) as figure:
        *panels, lifts = figure.subplots(2, 2).flat
        for axes, (metric, title) in zip(panels, METRIC_NAMES.items(), strict=True):
            _lines(axes, evaluation, metrics[metrics["metric"] == metric], "k", "mean")
            axes.set_title(f"{title}@k")
        recall = metrics[metrics["metric"] == "recall"]
        _lines(lifts, evaluation, recall, "k", "difference", bands=True)
        lifts.set_title(f"Recall@k less {short_label(evaluation.baseline)}'s")
        for axes in (*panels, lifts):
            axes.set_xlabel("k")
            axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
        _legend(figure, panels[0], evaluation)
        return svg(figure, "Recall, precision and NDCG of each model against k")


def boxes(evaluation: Evaluation) -> Markup:
    with chart(2.5 * math.ceil(len(evaluation.models) / 2)) as figure:
        for model, axes in _panel_each(figure, evaluation).items():
            rows = evaluation.boxes[evaluation.boxes["model"] == model].rename(columns=BOX_KEYS)
            line = {"color": COLOURS["muted"]}
            axes.bxp(
                rows.to_dict("records"),
                boxprops=line,
                whiskerprops=line,
                capprops=line,
                medianprops={"color": _styles(evaluation)[model]["color"], "linewidth": 2},
                flierprops={"markersize": 2.5, "markeredgecolor": COLOURS["muted"]},
            )
            axes.set(title=short_label(model), xlabel="k", ylabel="Recall@k", ylim=(-0.04, 1.04))
            axes.tick_params(labelsize=8)
        return svg(figure, "Box plots of customers' recall at each k")


def breakdowns(evaluation: Evaluation) -> Markup:
    with chart(3.2) as figure:
        panels = figure.subplots(1, 2, sharey=True)
        for axes, frame, label in [
            (panels[0], evaluation.by_basket_size, "Items in the held-out basket"),
            (panels[1], evaluation.by_tenure, "Earlier baskets"),
        ]:
            _lines(axes, evaluation, frame, "group", "mean")
            axes.set_xlabel(label)
            axes.tick_params(labelsize=8)
        panels[0].set_ylabel(f"Recall@{evaluation.k}")
        _legend(figure, panels[0], evaluation)
        return svg(figure, "Recall by basket size and by the number of earlier baskets")


def rank_matrices(evaluation: Evaluation) -> Markup:
    counts = np.array(evaluation.rank_matching["matrix"].tolist())
    shares = counts / np.maximum(counts.sum(axis=(1, 2), keepdims=True), 1e-9)
    ranks = np.arange(1, counts.shape[1] + 1)
    with chart(3.2 * math.ceil(len(evaluation.models) / 2)) as figure:
        panels = _panel_each(figure, evaluation)
        for (model, axes), matrix in zip(panels.items(), shares, strict=True):
            # Opacity, not a colour scale, so that an empty cell is the page's colour in any theme.
            for (true, served), value in np.ndenumerate(matrix):
                opacity = value / max(shares.max(), 1e-9)
                axes.bar(served + 1, 1, 1, true + 0.5, color=COLOURS["better"], alpha=opacity, lw=0)
                if value >= 0.005:
                    ink = COLOURS["paper" if opacity > 0.6 else "ink"]
                    text = f"{100 * value:.0f}"
                    axes.text(served + 1, true + 1, text, ha="center", va="center", size=7, c=ink)
            axes.set(title=short_label(model), xlabel="Rank served", ylabel="Rank in the basket")
            axes.set(xticks=ranks, yticks=ranks, aspect="equal")
            axes.set(xlim=(0.5, len(ranks) + 0.5), ylim=(len(ranks) + 0.5, 0.5))
        return svg(figure, "Rank-matching matrix of each model")


def _styles(evaluation: Evaluation) -> dict[str, dict[str, Any]]:
    colours, markers = cycle(PALETTE), cycle(MARKERS)
    return {
        model: {
            "color": COLOURS["muted"] if model == evaluation.baseline else next(colours),
            "marker": next(markers),
        }
        for model in evaluation.models
    }


def _lines(
    axes: Axes, evaluation: Evaluation, frame: pd.DataFrame, x: str, y: str, bands: bool = False
) -> None:
    for model, style in _styles(evaluation).items():
        rows = frame[frame["model"] == model]
        axes.plot(rows[x].tolist(), rows[y], markersize=3.5, linewidth=1.3, **style)
        if bands:
            low, high = rows[f"{y}_low"], rows[f"{y}_high"]
            axes.fill_between(rows[x], low, high, color=style["color"], alpha=0.15, linewidth=0)
    axes.grid(axis="y")


def _legend(figure: Figure, axes: Axes, evaluation: Evaluation) -> None:
    labels = [short_label(model) for model in evaluation.models]
    columns = max(1, min(6, 60 // (max(map(len, labels)) + 4)))
    figure.legend(axes.lines, labels, loc="outside upper center", ncols=columns)


def _panel_each(figure: Figure, evaluation: Evaluation) -> dict[str, Axes]:
    rows = math.ceil(len(evaluation.models) / 2)
    return {
        model: figure.add_subplot(rows, 2, place)
        for place, model in enumerate(evaluation.models, 1)
    }


def short_label(model: str) -> str:
    text = printable(model)
    return text if len(text) <= LONGEST_LABEL else "…" + text[1 - LONGEST_LABEL :]
