"""Purchase logs as frames: which rows count, and what day and basket each falls in."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from recommenders.arrays import Floats, Ints
from recommenders.errors import RecommenderError

LOG_COLUMNS = ("customer_id", "item_id", "time")
OPTIONAL_COLUMNS = ("basket_id", "quantity", "price")
LARGEST_ORDINAL = 1e12


def require_columns(frame: pd.DataFrame, columns: Sequence[str]) -> None:
    if missing := [column for column in columns if column not in frame.columns]:
        raise RecommenderError(f"Missing columns: {missing}. The frame has {list(frame.columns)}.")


def require_purchases(purchases: pd.DataFrame, left_out: dict[str, int]) -> None:
    if purchases.empty:
        reasons = f" Every row was left out: {left_out}. Check those columns." if left_out else ""
        raise RecommenderError(f"The log holds no purchases to learn from.{reasons}")


def usable_rows(
    log: pd.DataFrame, categories: pd.Series | None = None
) -> tuple[pd.DataFrame, dict[str, int]]:
    """The rows that record a purchase, and how many were left out for each reason.

    With `categories`, indexed by item, each item is replaced by its category.
    """
    require_columns(log, LOG_COLUMNS)
    log = log[[name for name in (*LOG_COLUMNS, *OPTIONAL_COLUMNS) if name in log.columns]]
    needed = [name for name in (*LOG_COLUMNS, "basket_id") if name in log.columns]
    faults = {f"no {column}": log[column].isna() for column in needed}
    if "quantity" in log.columns:
        faults["returns"] = log["quantity"].lt(0).fillna(False)
    if categories is not None:
        log = log.assign(item_id=categorised(log["item_id"], categories))
        faults["no category"] = log["item_id"].isna()
    keep = np.ones(len(log), dtype=bool)
    left_out = {}
    for reason, fault in faults.items():
        dropped = keep & fault.to_numpy(dtype=bool)
        if dropped.any():
            left_out[reason] = int(dropped.sum())
            keep &= ~dropped
    return log[keep] if left_out else log, left_out


def categorised(items: pd.Series, categories: pd.Series) -> pd.Categorical:
    codes, names = pd.factorize(categories)
    return pd.Categorical.from_codes(
        np.append(codes, -1)[numbers_in(categories.index, items)], names
    )


def sorted_ids(ids: pd.Series) -> pd.Index:
    """Each id once, in an order that does not depend on the log's rows."""
    distinct = pd.Index(np.asarray(ids.unique())).infer_objects()
    return distinct.sort_values(key=id_texts if distinct.dtype == object else None)


def id_texts(ids: pd.Index) -> pd.Index:
    """7, 7.0 and "7" are one id: a column of numbers with gaps is read as floats."""
    if ids.dtype.kind == "f" and (ids % 1 == 0).all():
        ids = ids.astype(np.int64)
    return ids.astype(str)


def numbers_in(known: pd.Index, ids: pd.Series) -> Ints:
    """Each id's place among the known ones, or -1."""
    codes, distinct = pd.factorize(ids)
    distinct = pd.Index(np.asarray(distinct)).infer_objects()
    if is_numeric_dtype(known) != is_numeric_dtype(distinct):
        known, distinct = id_texts(known), id_texts(distinct)
    numbers: Ints = np.append(known.get_indexer(distinct), -1)[codes]
    return numbers


def id_ranks(ids: pd.Series) -> Ints:
    """Numbers in the order of the ids."""
    return numbers_in(sorted_ids(ids), ids)


def spelled_as(known: pd.Index, ids: pd.Series) -> np.ndarray:
    """The ids, with the known ones as they are held there: one file may have 7 and another "7"."""
    numbers, spelled = numbers_in(known, ids), np.array(ids, dtype=object)
    spelled[numbers >= 0] = known.to_numpy(dtype=object)[numbers[numbers >= 0]]
    return spelled


def is_dated(times: pd.Series) -> bool:
    return not is_numeric_dtype(times)


def day_numbers(times: pd.Series) -> Ints:
    """Calendar days since 1970, on the clock the times are given in. Numbers are days already."""
    moments = _moments(times)
    if is_dated(times):
        return moments.astype("datetime64[D]").astype(np.int64)
    return np.asarray(np.floor(moments), dtype=np.int64)


def days_and_baskets(purchases: pd.DataFrame, by_moment: bool = False) -> tuple[Ints, Ints | None]:
    """Each row's day, and if the log names baskets, a number that rises from basket to basket.

    A basket's time is that of its earliest row. Baskets at one time go in the order of their ids.
    With `by_moment`, a log that names no baskets has one for each time of day.
    """
    days = day_numbers(purchases["time"])
    if by_moment and "basket_id" not in purchases.columns:
        return days, pd.factorize(_moments(purchases["time"]), sort=True)[0]
    if "basket_id" not in purchases.columns or purchases.empty:
        return days, None
    ids = id_ranks(purchases["basket_id"])
    baskets, distinct = pd.factorize(pd.factorize(purchases["customer_id"])[0] * len(ids) + ids)
    rows = pd.DataFrame({"day": days, "moment": _moments(purchases["time"])})
    first = rows.groupby(baskets).min()
    numbers = np.argsort(np.lexsort((distinct % len(ids), first["moment"])))
    return first["day"].to_numpy()[baskets], numbers[baskets]


def amount_columns(purchases: pd.DataFrame) -> list[str]:
    return [name for name in ("quantity", "price") if name in purchases.columns]


def amounts(purchases: pd.DataFrame, columns: Sequence[str]) -> Floats:
    """Each row's product of these columns. An empty quantity is 1 and an empty price 0."""
    product = np.ones(len(purchases))
    for name in columns:
        values = purchases[name].to_numpy(dtype=np.float64, na_value=np.nan)
        product *= np.clip(np.where(np.isfinite(values), values, name == "quantity"), 0, 1e12)
    return product


def _moments(times: pd.Series) -> np.ndarray:
    if times.isna().any():
        raise RecommenderError("A time is missing.")
    if not is_dated(times):
        numbers = np.asarray(times, dtype=np.float64)
        if (np.abs(numbers) > LARGEST_ORDINAL).any():
            raise RecommenderError("A time is too large to be a day number. Give dates instead.")
        return numbers
    try:
        if times.dtype.kind != "M":
            times = pd.to_datetime(times.astype(object), format="ISO8601")
        return np.asarray(times.dt.tz_localize(None))
    except ValueError as error:
        raise RecommenderError(
            f"Cannot read the times as dates like 2024-01-31: {str(error).split('. ')[0]}."
        ) from error
