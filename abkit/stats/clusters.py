"""How two arms' levels vary together when units come in clusters: CR2 from cluster totals."""

from dataclasses import dataclass

import numpy as np

from abkit.arrays import Codes, Floats, Mask, divide
from abkit.stats.arms import ArmFit, Level, Population
from abkit.stats.estimate import NotEstimable
from abkit.stats.variance import TO_EFFECT, Sampling, with_population_error

MOST_LEVERAGE = 0.99


@dataclass(frozen=True)
class ClusterTotals:
    """A row for each cluster, arm and stratum that has units. Columns are as in the moments."""

    clusters: int
    cluster: Codes
    arm: Codes
    stratum: Codes
    n: Floats
    outcomes: Floats
    covariates: Floats

    def __getitem__(self, rows: Mask) -> "ClusterTotals":
        keys = self.cluster[rows], self.arm[rows], self.stratum[rows]
        totals = self.n[rows], self.outcomes[rows], self.covariates[rows]
        return ClusterTotals(self.clusters, *keys, *totals)

    def merge(self, other: "ClusterTotals") -> "ClusterTotals":
        """The totals over both sets of units."""
        pairs = list(zip(vars(self).values(), vars(other).values(), strict=True))
        cluster, arm, stratum, *totals = map(np.concatenate, pairs[1:])
        keys = cluster, arm, stratum
        places = np.ravel_multi_index(keys, [key.max(initial=0) + 1 for key in keys])
        _, first, row = np.unique(places, return_index=True, return_inverse=True)
        sums = [np.zeros((len(first), *each.shape[1:])) for each in totals]
        with np.errstate(invalid="ignore", over="ignore"):
            for into, each in zip(sums, totals, strict=True):
                np.add.at(into, row, each)
        return ClusterTotals(max(pairs[0]), cluster[first], arm[first], stratum[first], *sums)

    def by_cluster(self, values: Floats) -> Floats:
        return np.bincount(self.cluster, values, self.clusters).astype(float, copy=False)

    def covariate_gaps(self, means: Floats) -> Floats:
        """Totals less what units at their stratum's `means` would give."""
        return np.asarray(self.covariates - self.n[:, None] * means[self.stratum])

    def positions(self, fit: ArmFit) -> Floats:
        """L' times each row's covariate means, centred within its arm and stratum."""
        means = fit.strata.mean[:, fit.strata.outcomes :]
        return np.asarray(self.covariate_gaps(means) @ fit.root / self.n[:, None])

    def spent(self, fit: ArmFit) -> float:
        """The degrees of freedom that the covariates use between clusters."""
        return float(self.n @ (self.positions(fit) ** 2).sum(axis=1))


def clustered_units(
    levels: tuple[Level, Level],
    arms: tuple[int, int],
    totals: ClusterTotals,
    population: Population,
) -> Sampling:
    weights = levels[0].weights
    totals = totals[weights[totals.stratum] > 0]
    total = totals.n.sum()
    gaps = totals.covariate_gaps(population.mean) / total
    strata_sizes = np.bincount(totals.stratum, (totals.n / total) ** 2, len(weights))
    scores, shared = np.zeros((2, totals.clusters)), np.zeros((2, totals.clusters))
    within, noise, information, used = np.zeros(2), np.zeros(2), np.zeros(totals.clusters), 0.0
    for side, (arm, level) in enumerate(zip(arms, levels, strict=True)):
        rows, fit = totals[totals.arm == arm], level.fit
        if np.any(np.bincount(rows.stratum, minlength=len(weights))[weights > 0] < 2):
            where = " in every stratum; pass matched sets as --cluster" if len(weights) > 1 else ""
            raise NotEstimable(f"each arm needs at least 2 clusters{where}")
        cell_n = fit.strata.n[rows.stratum]
        means = fit.strata.mean[rows.stratum, : fit.strata.outcomes]
        residual = (rows.outcomes - rows.n[:, None] * means) @ level.gradient
        residual -= rows.covariate_gaps(fit.strata.mean[:, fit.strata.outcomes :]) @ level.slope
        position = rows.positions(fit)
        # A ratio leans on each cluster as its denominator does.
        size = np.abs(rows.outcomes[:, 1]) if fit.strata.outcomes == 2 else rows.n
        share = divide(size, np.bincount(rows.stratum, size)[rows.stratum])
        leverage = np.minimum(share + rows.n * (position**2).sum(axis=1), MOST_LEVERAGE)
        residual /= np.sqrt(1 - leverage)
        pull = position @ level.gap
        unit_weight = weights[rows.stratum] / cell_n - pull
        scores[side] = rows.by_cluster(unit_weight * residual)
        # Totals cannot see how the weights vary inside a cluster; the moments can.
        unseen = level.gap @ fit.gram @ level.gap - rows.n @ pull**2
        within[side] = level.residual_variance * max(float(unseen), 0.0)

        drift = gaps @ level.slope + totals.n / total * level.by_stratum[totals.stratum]
        shared[side] = totals.by_cluster(drift)
        turned = np.array([totals.by_cluster(column) for column in (gaps @ fit.root).T])
        if len(turned):
            loaded = position * residual[:, None]
            noise[side] = np.sum((loaded.T @ loaded) * (turned @ turned.T))
        stratum_noise = np.bincount(rows.stratum, (residual / cell_n) ** 2, len(weights))
        noise[side] += (strata_sizes * (1 - weights)) @ stratum_noise

        expected = unit_weight**2 * share * cell_n
        information += rows.by_cluster(expected)
        used += expected @ leverage
    shared = TO_EFFECT @ shared
    own = scores @ scores.T + np.diag(within)
    covariance = with_population_error(own, shared @ shared.T, noise)
    # Bell and McCaffrey's degrees of freedom, to first order in the leverages.
    df = information.sum() * (information.sum() - used) / (information @ information)
    effect = scores[1] - scores[0]
    return Sampling(covariance, max(float(df), 1.0), float(effect**2 @ effect), effect)
