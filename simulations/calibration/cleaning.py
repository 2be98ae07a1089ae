"""What in a real log would mislead a fit."""

import numpy as np
import pandas as pd

from recommenders.arrays import Bools, Ints

MOST_DAYS = 731
QUIET_SHARE = 0.1  # of the usual week's rows; a week with fewer is no part of the export
LONGEST_CLOSURE = 2  # weeks
MOST_UNITS = 1_000
OUTSIZED_SHARE, OUTSIZED_RATIO = 0.05, 20  # of the whole log, and to the mean customer
FEWEST_MULTIPLES = 30


def trading_period(days: Ints) -> range:
    """The busiest unbroken stretch, so that stray dates and holes are not taken for behaviour."""
    weeks, places, counts = np.unique(days // 7, return_inverse=True, return_counts=True)
    is_open = counts >= QUIET_SHARE * np.median(counts[places])
    weeks, counts = weeks[is_open], counts[is_open]
    stretches = np.cumsum(np.diff(weeks, prepend=weeks[0]) > LONGEST_CLOSURE + 1)
    best = weeks[stretches == np.bincount(stretches, counts).argmax()]
    dates, rows = np.unique(days[np.isin(days // 7, best)], return_counts=True)
    # An export often ends, or begins, a little way into a day.
    first, last = dates[rows >= QUIET_SHARE * np.median(rows)][[0, -1]].tolist()
    return range(max(first, last + 1 - MOST_DAYS), last + 1)


def are_line_totals(prices: pd.Series, units: pd.Series, products: pd.Series) -> bool:
    """Whether a product's price rises in step with the units bought, as no unit price does."""
    is_sound = (prices > 0) & (units > 0) & np.isfinite(prices * units)
    logs = np.log(pd.DataFrame({"price": prices, "units": units})[is_sound].astype(float))
    logs -= logs.groupby(products[is_sound]).transform("mean")
    variance = (logs["units"] ** 2).sum()
    enough = (logs["units"].abs() > 0.1).sum() >= FEWEST_MULTIPLES
    return bool(enough and (logs["price"] * logs["units"]).sum() > 0.7 * variance)


def is_weighed(units: pd.Series, products: pd.Series) -> Bools:
    """Rows of huge quantities that are usual for their product, such as fuel in millilitres."""
    return np.asarray((units > MOST_UNITS) & (units.groupby(products).transform("median") > 100))


def is_outsized(customers: Ints, amounts: pd.Series) -> Bools:
    """Rows of an id that stands for many people, such as a guest account, or for a wholesaler."""
    totals = np.bincount(customers, amounts)
    most = max(OUTSIZED_SHARE * totals.sum(), OUTSIZED_RATIO * totals.mean())
    return np.asarray(totals[customers] > most)
