"""Many small experiments on the shop, cut from one large one.

Customers never affect each other, so the parts are independent, and this is several times quicker.
"""

import numpy as np

from simulations import Design, run_experiment


def experiments(arms, count, customers, **design):
    """The frames of `count` experiments, and the true effects on all their customers, by metric."""
    frame, truth = run_experiment(Design.of(arms, customers=count * customers, **design))
    parts = [part for _, part in frame.groupby((frame["customer_id"] - 1) // customers)]
    return parts, {effect["metric"]: effect for effect in truth}


def coverage(intervals, truth):
    lows, highs = np.array(intervals).T
    below, above = np.mean(highs < truth), np.mean(lows > truth)
    return f"{1 - below - above:.1%} | {below:.1%} | {above:.1%}"
