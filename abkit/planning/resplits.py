"""Fresh random arms for fixed units, and each metric's sample under them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from abkit.analysis.samples import MetricSample, Sampler
from abkit.arrays import Codes, Floats
from abkit.engines.columns import Column
from abkit.engines.labels import NONE, Labels
from abkit.engines.units import Design, Units
from abkit.metrics import Metric
from abkit.planning.products import Products
from abkit.spec import Spec
from abkit.stats.comparison import Sample
from abkit.stats.moments import Moments

BATCH_CODES, BATCH_MOMENTS = 1 << 25, 1 << 22
PLACES = 2.0**32  # that a unit's draw may take
# Past this many columns, their products cost more than the analysis's kernel does for each split.
MOST_PRODUCT_COLUMNS = 40


class Randomiser:
    """Units draw arms independently, as by a hash. Clusters are dealt in the planned shares."""

    def __init__(self, design: Design, shares: Floats, seed: int) -> None:
        """`shares` is strata by arms. What a row lacks of 1 stays out of the experiment."""
        self._random, self._cluster = np.random.default_rng(seed), design.cluster
        self._present = np.flatnonzero(design.arm.codes != NONE)
        self._units, self._arms = len(design.arm.codes), shares.shape[1]
        self._stratum = design.cells(None)[0][self._present]
        if design.cluster is not None:
            _, first, self._cluster = np.unique(design.cluster[self._present], True, True)
            self._stratum = self._stratum[first]
        bounds = shares.cumsum(axis=1)
        self._all_in = bool((bounds[:, -1] > 1 - 1e-9).all())
        bounds = np.minimum(bounds[:, : self._arms - self._all_in] * PLACES, PLACES - 1)
        self._bounds = (bounds[self._stratum] if len(shares) > 1 else bounds).T.astype(np.uint32)

    @property
    def clusters(self) -> int | None:
        return None if self._cluster is None else len(self._stratum)

    def draw(self) -> Codes:
        count = len(self._stratum)
        places = self._random.bit_generator.random_raw(count // 2 + 1).view(np.uint32)[:count]
        if self._cluster is not None:
            order, sizes = np.lexsort((places, self._stratum)), np.bincount(self._stratum)
            stratum, offsets = self._stratum[order], self._random.random(len(sizes))
            rank = np.arange(len(order)) - (sizes.cumsum() - sizes)[stratum]
            places[order] = (rank + offsets[stratum]) / sizes[stratum] * (PLACES - 1)
        arms = np.zeros(len(places), np.int8)
        for bound in self._bounds:
            arms += (places >= bound).view(np.int8)
        if not self._all_in:
            arms[arms == self._arms] = NONE
        arms = arms if self._cluster is None else arms[self._cluster]
        if len(arms) == self._units:
            return arms
        codes = np.full(self._units, NONE, np.int8)
        codes[self._present] = arms
        return codes


class Resampler:
    """Caps, filled gaps and predictions never see the arm, so they are made once."""

    def __init__(self, units: Units, metrics: list[Metric], arms: list[str], spec: Spec) -> None:
        sampler = Sampler(units, metrics, spec.adjust, spec.seed)
        pooled = [measured for (measured,) in sampler.run()]
        self.covariates = [
            replace(c, column=Column.of(c.column.gather())) for c in sampler.covariates
        ]
        outcomes = units.outcomes
        outcomes.by_unit = {m: Column.of(each.gather()) for m, each in outcomes.by_unit.items()}
        self._units, self._arms = replace(units, covariates=self.covariates), arms
        self._present = np.count_nonzero(units.design.arm.codes != NONE)
        is_narrow = len(self.covariates) + 2 <= MOST_PRODUCT_COLUMNS
        self._quick = [
            each
            for each in pooled
            if is_narrow
            and each.metric.quantile is None
            and np.isfinite(each.sample.cells.cross).all()
        ]
        self._slow = [m for m in metrics if all(m is not each.metric for each in self._quick)]
        strata = units.design.cells(None)[0]
        covariates = [each.column.gather() for each in self.covariates] if self._quick else []
        self._products = [
            Products(
                [c.gather() for c in outcomes.columns(m.metric)],
                covariates,
                strata,
                m.sample.cells[0],
            )
            for m in self._quick
        ]
        moments = sum(each.sample.cells.cross.size for each in self._quick) * len(arms)
        most = min(BATCH_CODES // len(strata), BATCH_MOMENTS // max(moments, 1))
        self.batch = 1 if self._slow and not self._quick else max(most, 1)

    @property
    def is_by_products(self) -> bool:
        """Whether no metric needs the analysis's own pass, which has threads and may read files."""
        return not self._slow

    def samples(self, codes: Codes) -> Iterator[list[MetricSample]]:
        """For each row of `codes`, every metric's sample."""
        all_in = np.count_nonzero(codes != NONE) == len(codes) * self._present
        cells = [each.moments(codes, len(self._arms), bool(all_in)) for each in self._products]
        for split, arms in enumerate(codes):
            found = [
                MetricSample(each.metric, self._sample(each.sample, moments[split], arms))
                for each, moments in zip(self._quick, cells, strict=True)
            ]
            if self._slow:
                design = replace(self._units.design, arm=Labels(arms.astype(np.int16), self._arms))
                sampler = Sampler(replace(self._units, design=design), self._slow, "none", 0)
                found += [measured for (measured,) in sampler.run()]
            yield found

    def _sample(self, pooled: Sample, cells: Moments, arms: Codes) -> Sample:
        totals, cluster = pooled.totals, self._units.design.cluster
        if totals is not None and cluster is not None:
            by_cluster = np.full(totals.clusters, NONE)
            by_cluster[cluster[arms != NONE]] = arms[arms != NONE]
            totals = replace(totals, arm=by_cluster[totals.cluster])
            totals = totals[totals.arm != NONE]
        return Sample(cells, totals, pooled.origin)
