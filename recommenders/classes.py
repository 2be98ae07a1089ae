"""Maps from items to their categories or classes, and slates that keep to one class."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from recommenders import logs
from recommenders.arrays import Ints
from recommenders.errors import RecommenderError
from recommenders.ranking import Shelves

Categories: TypeAlias = Mapping[Any, Any] | pd.Series

MOST_NAMES_SHOWN = 10


def category_map(categories: Categories, kind: str = "category") -> pd.Series:
    """One category for each item, indexed by item."""
    given = categories if isinstance(categories, pd.Series) else pd.Series(dict(categories))
    pairs = pd.DataFrame({"item": np.asarray(given.index), "category": np.asarray(given)})
    pairs = pairs.dropna().drop_duplicates()
    if (is_repeated := pairs["item"].duplicated()).any():
        item = pairs["item"][is_repeated].tolist()[0]
        raise RecommenderError(f"The item {item!r} has more than one {kind}. Keep one.")
    return pairs.set_index("item")["category"]


def class_numbers(items: pd.Index | pd.Series, classes: Categories) -> tuple[Ints, pd.Index]:
    """Each item's place among the classes' sorted names (-1 if it has none), and those names."""
    classes = category_map(classes, "class")
    names = logs.sorted_ids(classes)
    numbers = np.append(logs.numbers_in(names, classes), -1)
    numbers = numbers[logs.numbers_in(classes.index, pd.Series(items))]
    if not (numbers >= 0).any():
        raise RecommenderError("No item of the log has a class. Check the ids in the classes.")
    return numbers, names


def shelves_for(
    items: pd.Index, customers: pd.Index, classes: Categories | None, within: Any
) -> Shelves | None:
    """`within` is a class's name, or a series with a name for each customer."""
    if within is None:
        return None
    if classes is None:
        raise RecommenderError("To keep to one class, give the items' classes too.")
    of_items, names = class_numbers(items, classes)
    is_personal = isinstance(within, pd.Series)
    wanted = within.reindex(customers) if is_personal else pd.Series([within] * len(customers))
    of_rows = logs.numbers_in(names, wanted)
    if (of_rows < 0).any():
        shown = ", ".join(map(str, names[:MOST_NAMES_SHOWN]))
        raise RecommenderError(
            f"There is no class {wanted[of_rows < 0].tolist()[0]!r}. "
            f"Choose from: {shown}{', ...' * (len(names) > MOST_NAMES_SHOWN)}."
        )
    if not is_personal and not np.isin(of_rows, of_items).all():
        raise RecommenderError(f"The model knows no item of the class {within!r}.")
    return Shelves(of_items, of_rows)
