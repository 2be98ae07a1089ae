"""A scenario's categories as arrays, and the products in them. No seed changes either."""

from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
from scipy.special import i0

from recommenders.arrays import Floats, Ints
from recommenders.draws import subkeys, uniform
from recommenders.histories import places
from simulations import luck
from simulations.scenario import Assortment

DAYS_PER_YEAR = 365.25
OWN_BRAND_SHARE = 0.25
OWN_BRAND_PRICE = 0.8
OWN_BRAND_MARGIN = 0.08  # on top of the category's
OWN_BRAND = "Own brand"
BRAND_STARTS = "Alder Amber Birch Brook Cedar Clover Fern Harbor Hazel Maple Meadow Willow"
BRAND_ENDS = "Bay Farm Field Grove Hill Lane Mill Ridge Valley Yard"
RANGES = "basic choice classic deluxe everyday favorite original premium select signature"
SIZES = "mini,small,regular,large,extra large,twin pack,multipack,family size"


def seasonal(day: int, strength: Floats | float, peak_day: Floats | float) -> Floats:
    """A multiplier that averages 1 over the year, on a day counted from 1970."""
    angle = 2 * np.pi * (day - peak_day) / DAYS_PER_YEAR
    return np.asarray(np.exp(strength * np.cos(angle)) / i0(strength), dtype=np.float32)


class Catalog:
    """Products are numbered category by category, each category's best seller first."""

    def __init__(self, assortment: Assortment) -> None:
        def column(name: str) -> Floats:
            return np.array([getattr(each, name) for each in assortment.categories], np.float32)

        self.names = [each.name for each in assortment.categories]
        self.department, self.departments = pd.factorize(
            pd.Index([each.department for each in assortment.categories])
        )
        self.popularity, self.spread = column("popularity"), column("spread")
        self.cycle_days, self.lines = column("cycle_days"), column("lines")
        self.quantity = column("quantity")
        self.season, self.peak_day = column("season"), column("peak_day")
        goes_with = pd.Index(self.names).get_indexer([c.goes_with for c in assortment.categories])
        self.followers = np.flatnonzero(goes_with >= 0)
        self.leaders = goes_with[self.followers]

        widths = np.cumsum(np.sqrt(self.popularity, dtype=np.float64))
        ends = np.rint((assortment.products - len(self)) * widths / widths[-1]).astype(np.int64)
        self.sizes: Ints = 1 + np.diff(ends, prepend=0)
        self.first_product: Ints = np.cumsum(self.sizes) - self.sizes
        self.category: Ints = np.repeat(np.arange(len(self)), self.sizes)
        ranks = places(self.sizes)
        self._keys = subkeys(luck.stream("products", self.category), ranks)
        self._is_own = uniform(self._keys, "own brand") < OWN_BRAND_SHARE
        prices = luck.lognormal(luck.normal(self._keys, "price"), assortment.price_spread)
        prices *= np.where(self._is_own, OWN_BRAND_PRICE, 1)
        # Scaled so that a category's price is the mean of what is bought in it.
        shares = np.log1p(1 / (ranks + 1)) / np.log1p(self.sizes)[self.category]
        prices *= (column("price") / np.bincount(self.category, shares * prices))[self.category]
        self.cents: Ints = np.maximum(np.rint(100 * prices), 1).astype(np.int64)
        self.margin = column("margin")[self.category] + OWN_BRAND_MARGIN * self._is_own
        self.contribution: Floats = self.margin - assortment.handling_share

    def __len__(self) -> int:
        return len(self.names)

    def ranks(self, categories: Ints, draws: Floats) -> Ints:
        """Products' ranks in their categories, by Zipf's law, from uniform draws."""
        return (np.exp(draws * np.log1p(self.sizes)[categories]) - 1).astype(np.int64)

    @cached_property
    def products(self) -> pd.DataFrame:
        """`product_id, product, category, department, price, margin`."""

        def any_of(words: list[str]) -> pd.Series:
            return pd.Series(
                np.array(words)[(len(words) * uniform(self._keys, words[0])).astype(int)]
            )

        categories = pd.Series(pd.Index(self.names)[self.category])
        brands = any_of(BRAND_STARTS.split()) + " " + any_of(BRAND_ENDS.split())
        names = brands.mask(self._is_own, OWN_BRAND) + " " + any_of(RANGES.split())
        names += " " + categories.str.lower() + ", " + any_of(SIZES.split(","))
        repeats = names.groupby(names).cumcount()
        return pd.DataFrame(
            {
                "product_id": np.arange(len(names)) + 1,
                "product": names.mask(repeats > 0, names + " no. " + (repeats + 1).astype(str)),
                "category": categories,
                "department": self.departments[self.department[self.category]],
                "price": self.cents / 100,
                "margin": self.margin.round(3),
            }
        )


@lru_cache(maxsize=2)
def catalog_of(assortment: Assortment) -> Catalog:
    return Catalog(assortment)
