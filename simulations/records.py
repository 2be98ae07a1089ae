"""What the shop's analysts get to see of an experiment."""

import numpy as np
import pandas as pd

from recommenders.arrays import Bools, Ints
from recommenders.draws import subkeys, uniform
from simulations.history import Columns, Past, last_orders, outcome_columns
from simulations.shop import Visits

OPENING_HOURS = (7, 22)
FOLLOWED = ("sales", "profit", "orders")  # by week, and to the horizon
SURROGATES = ("sales", "orders", "composite_sales", "days_since_order")
VISIT_IDS_A_CUSTOMER = 1_000


def entry_days(visits: Visits, past: Past) -> Ints:
    """The days from the start to each customer's first visit, which no arm can change."""
    first = np.full(len(past.people), past.people.days)
    np.minimum.at(first, visits.rows, visits.days - past.people.start)
    return first


def visit_ids(past: Past, rows: Ints, days: Ints | int) -> Ints:
    ids: Ints = past.people.ids[rows] * VISIT_IDS_A_CUSTOMER + (days - past.people.start)
    return ids


class Records:
    """`arms` names the arm of each visit; `logged` says which visits reach the records."""

    def __init__(
        self, past: Past, traits: Columns, visits: Visits, arms: pd.Categorical, logged: Bools
    ) -> None:
        order = np.flatnonzero(logged)[np.argsort(visits.rows[logged], kind="stable")]
        self.past, self.visits, self.arms = past, visits.take(order), arms[order]
        self.traits, self.entry = traits, entry_days(visits, past)
        # Settled before the customer sees a widget, and it bounds what they can spend.
        self.days_left = {"pre_days_left": past.people.days - self.entry}

    def by_visit(self, with_ids: bool) -> pd.DataFrame:
        rows, days, outcomes = self.visits
        traits = self.traits if with_ids else self.days_left | self.traits
        opens, closes = OPENING_HOURS
        draws = uniform(subkeys(self.past.people.keys[rows], days), "hour")
        seconds = (3600 * (24 * days + opens + (closes - opens) * draws)).astype(np.int64)
        return pd.DataFrame(
            {
                **({"visit_id": visit_ids(self.past, rows, days)} if with_ids else {}),
                "customer_id": self.past.people.ids[rows],
                "arm": np.asarray(self.arms),
                "time": (1000 * seconds).astype("datetime64[ms]"),
                **outcome_columns(outcomes),
                **{name: column[rows] for name, column in traits.items()},
            }
        )

    def by_customer(self, later: Visits | None = None) -> pd.DataFrame:
        people, visits = self.past.people, self.visits
        count, end = len(people), people.start + people.days
        columns = {
            "customer_id": people.ids,
            "entry_day": (people.start + self.entry)
            .astype("datetime64[D]")
            .astype("datetime64[ms]"),
            **outcome_columns(visits.totals(visits.rows, count)),
            "days_since_order": end - last_orders(visits, count, people.start - 1),
            **self._weekly(),
            **self.days_left,
            **self.traits,
        }
        if later is not None:
            totals = outcome_columns(later.totals(later.rows, count))
            columns |= {f"later_{name}": totals[name] for name in FOLLOWED}
        rows, firsts = np.unique(visits.rows, return_index=True)
        frame = pd.DataFrame({name: column[rows] for name, column in columns.items()})
        frame.insert(1, "arm", np.asarray(self.arms[firsts]))
        return frame

    def _weekly(self) -> Columns:
        """Weeks count from the customer's entry. One that the end cuts short is empty."""
        people, visits, entry = self.past.people, self.visits, self.entry
        weeks = people.days // 7
        cells = (visits.days - people.start - entry[visits.rows]) // 7 * len(people) + visits.rows
        totals = visits.totals(cells, weeks * len(people)).reshape(weeks, len(people), -1)
        columns = outcome_columns(totals)
        return {
            f"{name}_w{week}": np.where(
                entry + 7 * week <= people.days, columns[name][week - 1], np.nan
            )
            for name in FOLLOWED
            for week in range(1, weeks + 1)
        }
