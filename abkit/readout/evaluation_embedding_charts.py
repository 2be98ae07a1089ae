"""The charts of what MARS's embeddings learned."""

import warnings
from importlib import import_module
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
from markupsafe import Markup
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator

from abkit.readout.charts import COLOURS, chart, svg
from abkit.readout.evaluation_charts import MARKERS, PALETTE, short_label
from recommenders.evaluation.embeddings import cosines

if TYPE_CHECKING:
    from recommenders.arrays import Floats
    from recommenders.mars.analysis import Analysis

CLASS_COLOURS = (
    *PALETTE,
    "#d6477e",
    "#3bb0d6",
    "#7a8b22",
    "#8c6249",
    "#6a5fe0",
    "#e8873a",
    "#7d8796",
)


def positions(analysis: "Analysis") -> Markup:
    scale = [COLOURS[name] for name in ("worse", "paper", "better")]
    edge = len(analysis.positions) + 0.5
    with chart(4.4) as figure:
        axes = figure.subplots()
        image = axes.imshow(
            analysis.positions,
            LinearSegmentedColormap.from_list("cosine", scale),
            vmin=-1,
            vmax=1,
            origin="lower",
            extent=(0.5, edge, 0.5, edge),
            interpolation="none",
        )
        axes.set(xlabel="Position", ylabel="Position")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        figure.colorbar(image, label="Cosine similarity", shrink=0.8, ticks=[-1, -0.5, 0, 0.5, 1])
        return svg(figure, "Cosine similarity of each position's embedding with every other's")


def item_map(analysis: "Analysis", by_umap: bool) -> Markup:
    points, classes = flattened(analysis.mapped_vectors, by_umap), analysis.mapped["class"]
    names = sorted(set(classes))
    with chart(4.8) as figure:
        figure.set_layout_engine("none")
        axes = figure.add_axes((0, 0, 0.66, 1))  # the rest is for the legend
        for name, colour, marker in zip(names, cycle(CLASS_COLOURS), cycle(MARKERS)):
            members = points[(classes == name).to_numpy()]
            axes.plot(*members.T, marker, color=colour, markersize=2.5, alpha=0.7, mew=0)
            box = {"facecolor": COLOURS["paper"], "edgecolor": colour, "boxstyle": "round,pad=0.2"}
            x, y = np.median(members, axis=0)
            axes.text(x, y, str(names.index(name) + 1), ha="center", va="center", size=9, bbox=box)
        axes.set_axis_off()
        labels = [f"{number}  {short_label(name)}" for number, name in enumerate(names, 1)]
        axes.legend(axes.lines, labels, loc="center left", bbox_to_anchor=(1, 0.5), markerscale=2.5)
        return svg(figure, "A map of the items' embeddings, marked by class")


def flattened(vectors: "Floats", by_umap: bool) -> "Floats":
    """A point in the plane for each vector."""
    if by_umap:
        umap = import_module("umap")  # an extra, and slow to import
        # At this size UMAP would call its distance from Python for every pair of items.
        distances = np.maximum(1 - cosines(vectors), 0)
        mapper = umap.UMAP(
            metric="precomputed", min_dist=0.6, n_epochs=200, random_state=0, n_jobs=1
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "using precomputed metric|compatibility_layout")
            return np.asarray(mapper.fit_transform(distances))
    scores, spreads, _ = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    return np.pad(scores * spreads, ((0, 0), (0, 1)))[:, :2]


def similarities(analysis: "Analysis") -> Markup:
    groups = analysis.style_transfer.groupby("co_browsed_in", sort=False)
    with chart(3.1) as figure:
        panels = figure.subplots(1, len(groups), sharey=True, squeeze=False)[0]
        for axes, (group, rows) in zip(panels, groups, strict=True):
            shares = rows["co_browsed_shares"].iloc[0]
            edges = np.linspace(-1, 1, len(shares) + 1)
            axes.stairs(shares, edges, fill=True, color=PALETTE[0], alpha=0.55, label="Co-browsed")
            for row, colour in zip(rows.itertuples(), (PALETTE[1], COLOURS["muted"]), strict=False):
                label = "Random, " + ("that class" if row.random_in == group else row.random_in)
                axes.stairs(row.random_shares, edges, color=colour, linewidth=1.3, label=label)
            axes.set(title=str(group).capitalize(), xlabel="Cosine similarity")
        panels[0].set_ylabel("Share of pairs")
        figure.legend(*panels[-1].get_legend_handles_labels(), loc="outside upper center", ncols=3)
        return svg(figure, "Similarity of co-browsed items against random ones")
