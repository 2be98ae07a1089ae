"""A rule for whom to treat, shallow enough for a person to read."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from abkit.arrays import Floats, Mask
from abkit.causal.columns import Features
from abkit.causal.ridge import Basis

RULE_DEPTH, LEAST_LEAF_SHARE, LEAST_GAIN_SHARE = 2, 0.03, 0.01

Condition = tuple[int, float, bool]  # a covariate's place, a cut, and whether to be above it


@dataclass(frozen=True)
class Policy:
    """Treat a unit that meets all conditions of any path. A gap is the covariate's mean."""

    paths: list[list[Condition]]
    centre: Floats

    @classmethod
    def of(cls, values: Floats, gain: Floats) -> Self:
        centre = Basis.of(values).centre
        if np.all(gain > 0) or np.all(gain <= 0):
            return cls([[]] if gain[0] > 0 else [], centre)
        from econml.policy import PolicyTree

        rewards = np.column_stack([np.zeros(len(gain)), gain / np.abs(gain).mean()])
        tree = PolicyTree(
            max_depth=RULE_DEPTH,
            min_samples_leaf=LEAST_LEAF_SHARE,
            min_impurity_decrease=LEAST_GAIN_SHARE,
            honest=False,
            random_state=0,
        )
        nodes = tree.fit(np.where(np.isnan(values), centre, values), rewards).tree_

        def paths(node: int, path: list[Condition]) -> Iterator[list[Condition]]:
            if nodes.children_left[node] >= 0:
                place, cut = int(nodes.feature[node]), float(nodes.threshold[node])
                yield from paths(nodes.children_left[node], [*path, (place, cut, False)])
                yield from paths(nodes.children_right[node], [*path, (place, cut, True)])
            elif nodes.value[node].argmax() == 1:
                yield path

        return cls(list(paths(0, [])), centre)

    def treats(self, values: Floats) -> Mask:
        treats = np.zeros(len(values), bool)
        for path in self.paths:
            meets = np.ones(len(values), bool)
            for place, cut, is_above in path:
                meets &= (np.nan_to_num(values[:, place], nan=self.centre[place]) > cut) == is_above
            treats |= meets
        return treats

    def described(self, features: Features) -> list[str]:
        def words(place: int, cut: float, is_above: bool) -> str:
            name = features.names[place]
            text = f"{name} {'>' if is_above else '<='} {cut:.4g}"
            if " = " in name and 0 < cut < 1:
                text = name.replace(" = ", " is " if is_above else " is not ", 1)
            takes_gaps = (self.centre[place] > cut) == is_above
            has_gaps = np.isnan(features.values[:, place]).any()
            return text + " (or empty)" * bool(takes_gaps and has_gaps)

        return [" and ".join(words(*each) for each in path) or "every unit" for path in self.paths]
