"""The seeded inputs of commands.py, each a function of one size.

NumPy and Arrow are imported where they are used, because a child's peak memory starts from that
of the process which measures it.
"""

from functools import partial

from analysis_speed import DAY, START_MICROSECONDS, customers
from causal_speed import confounded, table, weekly
from prior_speed import corpus


def text_ids(numbers):
    """As long as a UUID, and in no order."""
    import numpy as np
    import pyarrow as pa

    distinct, places = np.unique(numbers, return_inverse=True)
    mixed = (number * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128 for number in distinct.tolist())
    return pa.array([f"id-{number:033x}" for number in mixed]).take(places)


def arm_names(numbers):
    import pyarrow as pa

    return pa.array(["control", *(f"arm{n}" for n in range(1, numbers.max() + 1))]).take(numbers)


def with_arms(arms, make, *arguments):
    import numpy as np

    random = np.random.default_rng(1)
    for each in make(*arguments):
        names = arm_names(random.integers(0, arms, len(each)))
        yield each.drop_columns("arm").append_column("arm", names)


def without_arms(*shape):
    return (each.drop_columns("arm") for each in customers(*shape))


def ids(rows, text=False):
    import numpy as np
    import pyarrow as pa

    numbers = np.random.default_rng(0).permutation(rows)
    yield pa.table({"user_id": text_ids(numbers) if text else numbers})


def event_log(rows, units, weeks=4, huge=0, text=False):
    """Events in no order. One more unit has `huge` of them."""
    import numpy as np
    import pyarrow as pa

    random = np.random.default_rng(0)
    unit = random.permutation(np.append(random.integers(0, units, rows), np.full(huge, units)))
    times = START_MICROSECONDS + random.integers(0, 7 * weeks * DAY, len(unit))
    yield pa.table(
        {
            "user_id": text_ids(unit) if text else unit,
            "arm": arm_names(random.integers(0, 2, units + 1)[unit]),
            "time": pa.array(times, pa.timestamp("us")),
            "revenue": random.gamma(2, 20, len(unit)).round(2),
        }
    )


def purchases(shoppers, baskets=20, items=300, huge=0, text=False, unused=0, basket_ids=False):
    """Weekly baskets of ten lines, half of them the customer's favourites.

    One more customer, like a till's shared card, has `huge` lines over the same weeks.
    """
    import numpy as np
    import pyarrow as pa

    random = np.random.default_rng(0)
    owners = np.append(np.repeat(np.arange(shoppers), baskets), np.full(huge // 10, shoppers))
    basket = np.repeat(np.arange(len(owners)), 10)
    owner, days = owners[basket], random.integers(0, 7 * baskets, len(owners))[basket]
    popular = (items * random.random(len(basket)) ** 3).astype(int)
    favourite = (owner * 7919 + 104_729 * random.integers(0, 15, len(basket))) % items
    item = np.where((random.random(len(basket)) < 0.5) & (owner < shoppers), favourite, popular)
    named = text_ids if text else np.asarray
    yield pa.table(
        {"customer_id": named(owner), "item_id": named(item)}
        | {"time": pa.array(START_MICROSECONDS + days * DAY, pa.timestamp("us"))}
        | ({"basket_id": named(basket)} if basket_ids else {})
        | {f"unused{n}": random.random(len(basket)) for n in range(unused)}
    )


def views(viewers, length=10, items=12_000, huge=0):
    """Sequences that mostly move to a near item, in ordinal time. One more has `huge` views."""
    import numpy as np
    import pyarrow as pa

    random = np.random.default_rng(0)
    owner = np.append(np.repeat(np.arange(viewers), length), np.full(huge, viewers))
    times = np.append(np.tile(np.arange(length), viewers), np.arange(huge))
    start = (items * random.random(viewers + 1) ** 2).astype(int)[owner]
    item = (start + 5 * times + random.integers(0, 5, len(owner))) % items
    yield pa.table({"customer_id": owner, "item_id": item, "time": times})


def one_offs(items):
    """Each item is sold once, so all tie for bestseller. A customer buys on five days."""
    import numpy as np
    import pyarrow as pa

    customer, day = np.divmod(np.arange(items), 5)
    yield pa.table({"customer_id": customer, "item_id": np.arange(items), "time": day})


# By the name that jobs use; its suffix is the file's. Each gives Arrow tables.
TABLES = {
    "experiment.parquet": lambda n: customers(n, 10, 10),
    "past.parquet": lambda n: without_arms(n, 3, 3),
    "weekly.parquet": partial(table, weekly, 0),
    "observed.parquet": partial(table, confounded, 0),
    "ids.csv": ids,
    "corpus.csv": corpus,
    "purchases.parquet": purchases,
    "views.parquet": views,
    "arms.parquet": lambda n: with_arms(n, customers, 200_000, 10, 10),
    "weekly_arms.parquet": lambda n: with_arms(n, table, weekly, 0, 1_000 * n, 5),
    "few.parquet": lambda n: without_arms(20_000, 1, 1),
    "metrics.parquet": lambda n: customers(20_000, n, 10),
    "covariates.parquet": lambda n: customers(20_000, n, n),
    "weekly_wide.parquet": lambda n: table(weekly, 0, 10_000, n),
    "observed_wide.parquet": lambda n: table(confounded, 0, 10_000, n),
    "corpus_wide.csv": lambda n: corpus(100 * n, n),
    "purchases_wide.parquet": lambda n: purchases(500, unused=n),
    "catalog.parquet": lambda n: purchases(n // 20, 10, items=n),
    "one_offs.parquet": one_offs,
    "text_ids.csv": partial(ids, text=True),
    "text_events.parquet": lambda n: event_log(n, n // 10, text=True),
    "text_purchases.parquet": lambda n: purchases(n // 200, text=True, basket_ids=True),
    "long_events.parquet": lambda n: event_log(40_000 * n, 20_000, weeks=n),
    "long_purchases.parquet": lambda n: purchases(250, baskets=n),
    "long_views.parquet": lambda n: views(1_000, length=n),
    "huge_events.parquet": lambda n: event_log(200_000, 20_000, huge=n),
    "huge_purchases.parquet": lambda n: purchases(500, huge=n, basket_ids=True),
    "huge_views.parquet": lambda n: views(2_000, huge=n),
}


def tables(name, size):
    return TABLES[name](size)
