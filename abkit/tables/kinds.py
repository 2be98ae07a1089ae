"""What a column holds, judged from the table's first rows."""

from typing import Literal

import pyarrow as pa

from abkit.tables.arrow import is_text, plain
from abkit.tables.numbers import share_of_numbers
from abkit.tables.times import share_of_dates

Kind = Literal["number", "time", "text", "empty", "other"]

# A few dirty cells do not turn numbers into categories: reading them names the cell instead.
MOSTLY = 0.8


def kind_of(head: pa.Array) -> Kind:
    kind = plain(head[:0]).type
    if is_text(kind):
        numbers = share_of_numbers(head)
        if numbers is None:
            return "empty"
        return (
            "number" if numbers >= MOSTLY else "time" if share_of_dates(head) >= MOSTLY else "text"
        )
    if pa.types.is_null(kind):
        return "empty"
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return "time"
    is_number = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    if any(test(kind) for test in (*is_number, pa.types.is_boolean, pa.types.is_duration)):
        return "number"
    return "other"
