"""Choosing a baseline's settings on validation baskets from the log that it is fitted to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from recommenders.draws import subkeys
from recommenders.histories import Histories
from recommenders.policy import Policy, Progress, silent
from recommenders.ranking import top_items
from recommenders.settings import Settings

Config = TypeVar("Config", bound=Settings)

K = 10
ROUNDS = 2  # one setting's best value depends on the others
MOST_CUSTOMERS = 3_000


def tuned(
    start: Config,
    choices: Mapping[str, Sequence[float]],
    unfitted: Callable[[Config], Policy],
    histories: Histories,
    progress: Progress,
    stage: str,
    rounds: int = ROUNDS,
) -> Config:
    """Try each setting's choices in turn, keeping the best recall@10 on customers' last baskets."""
    rest, held_out = histories.hold_out_last_basket()
    rows = some_rows(held_out, MOST_CUSTOMERS)
    if not len(rows) or not choices:
        return start
    past, held_out = rest.take(rows), held_out.take(rows)
    owners, days, items = held_out.purchases()
    shares = 1 / held_out.lengths[owners]
    serving_days = days[np.cumsum(held_out.lengths) - 1]

    recalls: dict[Config, float] = {}
    best, done, total = start, 0, rounds * sum(map(len, choices.values()))
    for name, values in [*choices.items()] * rounds:
        for config in [best, *(replace(best, **{name: value}) for value in values)]:
            if config not in recalls:
                policy = unfitted(config)
                policy.fit(rest, silent)
                served, _ = top_items(policy, past, serving_days, K)
                recalls[config] = shares[(served[owners] == items[:, None]).any(axis=1)].sum()
        best = max(recalls, key=recalls.__getitem__)
        done += len(values)
        progress(stage, done, total)
    return best


def some_rows(histories: Histories, most: int) -> np.ndarray:
    """Rows that are not empty, chosen by a lot that depends on the customer alone."""
    rows = np.flatnonzero(histories.lengths)
    return np.sort(rows[np.argsort(subkeys(histories.keys[rows], "sample"))[:most]])
