"""A comparison of recommenders in words, tables and charts."""

import pandas as pd

from abkit import digits
from abkit.readout import evaluation_embeddings
from abkit.readout.document import Chart, Document, Grid, Part, Points, Section
from abkit.readout.evaluation import METRIC_NAMES, Evaluation, lazy_chart, records

FEW_CUSTOMERS = 30


def document(evaluation: Evaluation) -> Document:
    def chart(name: str, caption: str) -> Chart:
        return lazy_chart("evaluation_charts", name, caption, evaluation)

    metrics, baseline, k = evaluation.metrics, evaluation.baseline, evaluation.k
    at_k = metrics[metrics["k"] == k]
    headline: list[Part] = [
        f"Recall is the share of a customer's held-out basket that was among the {k} items served.",
        *(
            _comparison(f"{title}@{k}", at_k[at_k["metric"] == name], baseline)
            for name, title in METRIC_NAMES.items()
        ),
    ]
    each_k: list[Part] = [
        chart("curves", "Means over customers. Bands are paired 95% intervals, each for one k."),
        *(_by_k(evaluation, metric) for metric in METRIC_NAMES),
    ]
    candidates = chart("candidates", "Mean recall when that many items are served.")
    boxes = chart(
        "boxes",
        "A box spans the middle half of customers, with the median marked. Whiskers reach at most "
        "1.5 boxes further; circles are the values beyond them.",
    )
    breakdowns: list[Part] = [
        chart(
            "breakdowns", "The tables give each group's size and intervals. Small ones are noisy."
        ),
        _comparison(
            f"Recall@{k} by basket size", evaluation.by_basket_size, baseline, "Items", True
        ),
        _comparison(
            f"Recall@{k} by earlier baskets", evaluation.by_tenure, baseline, "Baskets", True
        ),
    ]
    matrices = chart(
        "rank_matrices",
        "Each basket's items are ranked by units bought (by rows, without quantities), against the "
        "rank served. Cells are percents of the purchases in the first 10 on both sides. Items "
        "bought in equal numbers share their ranks evenly; if all are, this says little.",
    )
    matching = [
        [row["model"], _share(row["exact"]), _share(row["within_one"])]
        for row in records(evaluation.rank_matching)
    ]
    matches = Grid("Shares of ranks matched", ["Model", "Exact", "Within one"], matching, True)
    settings = [
        [f"{model}: {key}", str(value)]
        for model, values in evaluation.settings.items()
        for key, value in values.items()
    ]
    method: list[Part] = [Points(evaluation.notes)]
    method += [Grid("Settings", ["Setting", "Value"], settings, folded=True)] * bool(settings)
    # Where every basket is one item, recall is 0 or 1 and a basket has no ranks.
    has_baskets = evaluation.largest_basket > 1
    sections = [
        Section("", headline),
        *[Section("Recall against the number of candidates", [candidates])]
        * (not evaluation.candidates.empty),
        *[Section("At each slate size", each_k)] * (metrics["k"].nunique() > 1),
        *evaluation_embeddings.sections(evaluation.embeddings),
        *[Section("Spread over customers", [boxes])] * has_baskets,
        Section("By basket size and tenure", breakdowns),
        Section("Repeat and new items", _repeats(evaluation)),
        *[Section("Rank matching", [matrices, matches])] * has_baskets,
        Section("Method", method),
    ]
    subtitle = (
        f"Held-out baskets: {evaluation.customers:,}. Lifts are against {baseline}, with paired "
        "95% intervals."
    )
    few = " With so few baskets, the intervals are rough." * (evaluation.customers < FEW_CUSTOMERS)
    return Document(f"Recommenders on {evaluation.source}", subtitle + few, sections)


def _repeats(evaluation: Evaluation) -> list[Part]:
    parts: list[Part] = [
        f"Recall@{evaluation.k} among the items in a customer's history, and among the rest.",
        _comparison("", evaluation.repeats, evaluation.baseline, "Items"),
    ]
    if repeats := records(evaluation.repeats.query("group == 'repeat'")):
        slates = ", ".join(f"{row['model']} {_share(row['share_of_slate'])}" for row in repeats)
        usual = _share(repeats[0]["share_of_basket"])
        parts.append(f"Repeats make up {usual} of the average basket, and of the slates: {slates}.")
    return parts


def _by_k(evaluation: Evaluation, metric: str) -> Grid:
    rows = [
        [str(k), *(f"{mean:.4f}" for mean in models["mean"])]
        for k, models in evaluation.metrics[evaluation.metrics["metric"] == metric].groupby("k")
    ]
    title = f"{METRIC_NAMES[metric]} at each k"
    return Grid(title, ["k", *evaluation.models], rows, folded=metric != "recall")


def _share(value: float | None) -> str:
    return digits.MISSING if value is None else f"{value:.1%}"


def _comparison(
    title: str, frame: pd.DataFrame, baseline: str, group: str = "", folded: bool = False
) -> Grid:
    rows = []
    for row in records(frame):
        interval = None if row["lift_low"] is None else (row["lift_low"], row["lift_high"])
        lift = [digits.percent(row["lift"], interval), digits.percent_span(interval)]
        cells = [row["model"], f"{row['mean']:.4f}"]
        cells += ["", ""] if row["model"] == baseline else lift
        rows.append([row["group"], f"{row['customers']:,}", *cells] if group else cells)
    header = ["Model", "Mean", "Lift", "95% interval"]
    return Grid(title, [group, "Customers", *header] if group else header, rows, folded)
