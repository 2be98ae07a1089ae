"""The plot of a prior's fit."""

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.special import ndtri

from abkit.arrays import Floats
from abkit.bayes.mixture import Mixture
from abkit.names import printable
from abkit.readout.charts import COLOURS, chart, svg

MOST_DOTS, ERRORS_AVERAGED, FURTHEST_SHARE = 300, 40, 1e-4


def fit_plot(name: str, prior: Mixture, lifts: Floats, se: Floats) -> Markup:
    with chart(3.1) as figure:
        left, right = figure.subplots(1, 2, width_ratios=[3, 2])
        reach = 1.5 * float(np.quantile(np.abs(lifts) + se / 2, 0.9))
        edges = np.linspace(-reach, reach, int(np.clip(3 * len(lifts) ** 0.5, 12, 50)))
        heights = np.histogram(lifts, edges)[0] / len(lifts) / np.diff(edges)
        left.stairs(heights, edges, fill=True, color=COLOURS["line"], label="Estimates")
        places = np.linspace(-reach, reach, 201)
        errors = np.quantile(se, (np.arange(ERRORS_AVERAGED) + 0.5) / ERRORS_AVERAGED)
        expected = np.exp(prior.log_density(places[:, None], errors)).mean(axis=1)
        left.plot(places, expected, color=COLOURS["ink"], label="Expected")
        true = np.exp(prior.log_density(places))
        left.plot(places, true, "--", color=COLOURS["better"], label="True lifts")
        usual = max(heights.max(), expected.max())
        left.set_ylim(0, 1.05 * np.clip(true.max(), usual, 2.5 * usual))
        left.set(title=f"Metric: {printable(name)[:32]}", xlabel="Lift", yticks=[])
        left.spines["left"].set_visible(False)
        left.xaxis.set_major_locator(MaxNLocator(4))
        left.xaxis.set_major_formatter(PercentFormatter(1))
        left.legend(loc="upper left", handlelength=1.2, fontsize=9)

        seen, ideal = _scores(prior, lifts, se)
        right.axline((0, 0), slope=1, color=COLOURS["muted"], linewidth=1)
        right.plot(ideal, seen, "o", color=COLOURS["better"], markersize=3)
        right.set(xlabel="Expected z, by rank", ylabel="Estimate's z under the prior")
        return svg(figure, "Past estimates against what the prior expects of them.")


def _scores(prior: Mixture, lifts: Floats, se: Floats) -> tuple[Floats, Floats]:
    """Each estimate's place in its predicted distribution, as sorted normal scores."""
    shares = Mixture(prior.weights, prior.means, np.hypot(prior.sds, se[:, None])).below(lifts)
    scores = np.sort(ndtri(np.clip(shares, FURTHEST_SHARE, 1 - FURTHEST_SHARE)))
    ranks = np.unique(np.linspace(0, len(lifts) - 1, MOST_DOTS).round().astype(int))
    return scores[ranks], ndtri((ranks + 0.5) / len(lifts))
