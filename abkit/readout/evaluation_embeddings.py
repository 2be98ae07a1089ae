"""The report's sections on what MARS's embeddings learned."""

from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from abkit import digits
from abkit.readout.document import Chart, Grid, Part, Section
from abkit.readout.evaluation import lazy_chart, records

if TYPE_CHECKING:
    from recommenders.mars.analysis import Analysis

FEWEST_FOR_UMAP = 20  # it needs each item's 15 neighbours

_chart = partial(lazy_chart, "evaluation_embedding_charts")


def sections(analyses: Mapping[str, "Analysis"]) -> list[Section]:
    found = []
    for model, analysis in analyses.items():
        positions = _chart(
            "positions",
            "Cosine similarity of the position embeddings; the highest position is the latest "
            "item. A band along the diagonal means that nearby positions are treated alike.",
            analysis,
        )
        found.append(Section(f"Positions in {model}", [positions]))
        if len(analysis.mapped) > 2:
            found.append(Section(f"Items in {model}", [_item_map(analysis)]))
        found.append(Section(f"Style transfer in {model}", _style_transfer(analysis)))
    return found


def _item_map(analysis: "Analysis") -> Chart:
    has_umap = find_spec("umap") is not None
    by_umap = has_umap and len(analysis.mapped) >= FEWEST_FOR_UMAP
    caption = (
        f"The embeddings of the {len(analysis.mapped):,} most seen items in the largest classes, "
        f"by {'UMAP' if by_umap else 'principal components'}. The model was not told the classes."
    )
    advice = " For UMAP, install umap-learn." * (not has_umap)
    return _chart("item_map", caption + advice, analysis, by_umap)


def _style_transfer(analysis: "Analysis") -> list[Part]:
    if analysis.mapped.empty:
        return ["For this and a map of the items, give their classes with --classes FILE."]
    if analysis.style_transfer.empty:
        return ["No customer went on to a new item in the same or a complementary class."]
    rows = [
        [
            f"{row['co_browsed_in'].capitalize()}, against {row['random_in']}"
            if row["co_browsed_in"] != row["random_in"]
            else row["co_browsed_in"].capitalize(),
            f"{row['customers']:,}",
            *(f"{row[key]:.3f}" for key in ("co_browsed", "random")),
            f"{row['difference']:+.3f}",
            digits.MISSING
            if row["difference_low"] is None
            else f"{row['difference_low']:+.3f} to {row['difference_high']:+.3f}",
        ]
        for row in records(analysis.style_transfer)
    ]
    header = ["Pairs", "Customers", "Co-browsed", "Random", "Difference", "95% interval"]
    parts: list[Part] = [
        "The cosine similarity of two items' embeddings, each less its class's mean. A held-out "
        "item is paired with what its customer saw before, and with items drawn by popularity. A "
        "difference above 0 in the complementary class means that the embeddings carry tastes "
        "between classes. The row against any class also counts what related classes share.",
        Grid("", header, rows),
        _chart("similarities", "How the similarities are spread over all the pairs.", analysis),
    ]
    if pairs := analysis.complements:
        parts.append(Grid("Complementary classes", ["Class", "Complement"], pairs, folded=True))
    return parts
