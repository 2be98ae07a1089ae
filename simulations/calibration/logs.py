"""A purchase log as a sample to fit or score against."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from recommenders import logs
from recommenders.arrays import Bools
from recommenders.draws import text_key
from recommenders.histories import FEWEST_BASKETS
from simulations.calibration import cleaning
from simulations.calibration.likeness import PERIOD_DAYS
from simulations.calibration.sample import Sample
from simulations.errors import SimulationError
from simulations.receipts import Lines
from simulations.scenario import MOST_CATEGORIES

FEWEST_DAYS = 2 * PERIOD_DAYS
FEWEST_REGULARS = FEWEST_REPEATS = 50
MOST_LINES = 3_000_000


class Reading(NamedTuple):
    sample: Sample  # its categories run from the most bought down
    left_out: dict[str, int]  # rows, by reason
    remarks: list[str]


def sample_of(
    log: pd.DataFrame, categories: pd.Series | None = None, most_categories: int | None = None
) -> Reading:
    """Without prices, every unit costs 1."""
    log = log.reset_index(drop=True)
    rows, left_out = logs.usable_rows(log, categories)
    logs.require_purchases(rows, left_out)
    if not logs.is_dated(rows["time"]):
        raise SimulationError("The times are numbers. A shop's weeks and seasons need dates.")
    ids, names = logs.sorted_ids(rows["customer_id"]), logs.sorted_ids(rows["item_id"])
    products = pd.Series(pd.factorize(log["item_id"])[0])[rows.index]
    units = rows["quantity"].fillna(1) if "quantity" in rows else pd.Series(1.0, rows.index)
    money, remarks = units * rows.get("price", 1.0), []
    if "price" in rows and cleaning.are_line_totals(rows["price"], units, products):
        money = rows["price"]
        remarks.append("Prices rise in step with quantities, so they were taken as line totals.")
    frame = pd.DataFrame(
        {
            "row": logs.numbers_in(ids, rows["customer_id"]),
            "day": logs.day_numbers(rows["time"]),
            "category": logs.numbers_in(names, rows["item_id"]),
            "product": products,
            "units": units.mask(cleaning.is_weighed(units, products), 1),
            "cents": 100 * money,
        }
    )

    def without(reason: str, is_faulty: Bools | pd.Series) -> pd.DataFrame:
        if count := int(is_faulty.sum()):
            left_out[reason] = count
        logs.require_purchases(kept := frame[~is_faulty], left_out)
        return kept

    period = cleaning.trading_period(frame["day"].to_numpy())
    frame = without("outside the period", ~frame["day"].between(period[0], period[-1]))
    frame = without("no units", frame["units"] == 0)
    frame = without(f"over {cleaning.MOST_UNITS:,} units", frame["units"] > cleaning.MOST_UNITS)
    frame = without("no price, or a negative one", ~frame["cents"].between(0, np.inf, "left"))
    if (is_outsized := cleaning.is_outsized(frame["row"].to_numpy(), frame["cents"])).any():
        whose = ", ".join(map(repr, ids[frame["row"][is_outsized].unique()].tolist()))
        frame = without(f"customer {whose}, with too large a share to be one shopper", is_outsized)
    lots = np.array([text_key(text) / 2**64 for text in logs.id_texts(ids).tolist()])
    frame = without("customers not sampled", lots[frame["row"]] >= MOST_LINES / len(frame))

    counts = frame.drop_duplicates(["row", "day", "category"])["category"].value_counts()
    ranked = counts.sort_index().sort_values(ascending=False, kind="stable").index[:most_categories]
    frame, all_cents = frame.assign(category=ranked.get_indexer(frame["category"])), frame["cents"]
    frame = without("rarer categories", frame["category"] < 0)
    if len(ranked) < len(counts) and all_cents.any():
        share = frame["cents"].sum() / all_cents.sum()
        remarks.append(f"The categories kept hold {share:.1%} of the money; so will the shop.")
    frame = frame.assign(units=frame["units"].clip(lower=1))
    frame = frame.groupby(["row", "day", "category", "product"], as_index=False).sum()
    lines = Lines(*(frame[name].to_numpy() for name in frame))
    sample = Sample.of(lines, logs.id_texts(names[ranked]).tolist(), period)
    _check(sample)
    return Reading(sample, left_out, remarks)


def _check(sample: Sample) -> None:
    if len(sample.period) < FEWEST_DAYS:
        raise SimulationError(
            f"The log's busiest unbroken stretch is {len(sample.period)} days, {sample.dates}. "
            f"Fitting a shop takes at least {FEWEST_DAYS}."
        )
    if not 2 <= len(sample.names) <= MOST_CATEGORIES:
        raise SimulationError(
            f"The log has {len(sample.names):,} different items, and a shop takes from 2 to "
            f"{MOST_CATEGORIES:,}. Map items with --categories, or keep the most bought with --top."
        )
    if not sample.money.any():
        raise SimulationError("Everything costs nothing. Name the price of a unit with --price.")
    if (regulars := int((sample.visits >= FEWEST_BASKETS).sum())) < FEWEST_REGULARS:
        raise SimulationError(
            f"Only {regulars} customers bought on {FEWEST_BASKETS} or more days. "
            f"Fitting a shop takes at least {FEWEST_REGULARS}."
        )
    if (repeats := len(sample.repurchases[1])) < FEWEST_REPEATS:
        raise SimulationError(
            f"Only {repeats} purchases repeat an item, and the shop is built on repeats. "
            "Map items to what customers buy again with --categories."
        )
