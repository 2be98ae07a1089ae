"""A comparison of recommenders."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

import pandas as pd

from abkit.readout.document import Chart, Document, Report

if TYPE_CHECKING:
    from recommenders.mars.analysis import Analysis

FORMAT = 1
METRIC_NAMES = {"recall": "Recall", "precision": "Precision", "ndcg": "NDCG"}
FRAMES = ("metrics", "boxes", "by_tenure", "by_basket_size", "repeats", "rank_matching")


@dataclass(frozen=True, repr=False)
class Evaluation(Report):
    """Means over customers. Differences and lifts are from the baseline; intervals are 95%."""

    source: str
    baseline: str
    k: int  # of the breakdowns
    customers: int
    largest_basket: int
    metrics: pd.DataFrame
    boxes: pd.DataFrame
    by_tenure: pd.DataFrame
    by_basket_size: pd.DataFrame
    repeats: pd.DataFrame
    rank_matching: pd.DataFrame
    settings: dict[str, dict[str, Any]]  # by model, as fitted
    notes: list[str]
    candidates: pd.DataFrame  # empty unless a model is MARS
    embeddings: dict[str, "Analysis"]  # for each such model

    @property
    def models(self) -> list[str]:
        return list(self.settings)

    def document(self) -> Document:
        from abkit.readout.evaluation_sections import document

        return document(self)

    def records(self) -> list[dict[str, Any]]:
        return records(self.metrics)

    def json_value(self) -> object:
        head = {"format": FORMAT, "baseline": self.baseline, "k": self.k}
        frames = {name: records(getattr(self, name)) for name in (*FRAMES, "candidates")}
        embeddings = {
            model: {
                "positions": found.positions.astype(float).round(4).tolist(),
                "style_transfer": records(found.style_transfer),
                "complements": found.complements,
            }
            for model, found in self.embeddings.items()
        }
        rest = {"embeddings": embeddings, "settings": self.settings, "notes": self.notes}
        return head | {"customers": self.customers} | frames | rest


def lazy_chart(module: str, name: str, caption: str, *arguments: Any) -> Chart:
    """A chart by a function of this package's `module`, for matplotlib is slow to import."""
    return Chart(
        lambda: getattr(import_module(f"abkit.readout.{module}"), name)(*arguments), caption
    )


def records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """With None for what does not exist."""
    rows: list[dict[str, Any]] = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return rows
