"""Accuracy on held-out baskets, through the same call that serves customers."""

from recommenders.evaluation.outcomes import Outcomes, compare
from recommenders.evaluation.splits import (
    hold_out,
    hold_out_from,
    hold_out_last_basket,
    hold_out_orders,
)

__all__ = [
    "Outcomes",
    "compare",
    "hold_out",
    "hold_out_from",
    "hold_out_last_basket",
    "hold_out_orders",
]
