"""Every parameter of the shop. A spread is the standard deviation of a logarithm."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

SCENARIO_FORMAT = 1
MOST_CATEGORIES = 5_000
MOST_SPREAD = 4.0
LEAST_RATE, MOST_RATE = 1e-3, 5.0

Chance = Annotated[float, Meta(ge=0, le=1)]
Spread = Annotated[float, Meta(ge=0, le=MOST_SPREAD)]
Days = Annotated[float, Meta(gt=0, le=3_650)]
DayOfYear = Annotated[float, Meta(ge=0, le=366)]
Scale = Annotated[float, Meta(ge=0, le=100)]
Multiple = Annotated[float, Meta(ge=1, le=1_000)]
Name = Annotated[str, Meta(min_length=1, max_length=500)]
Rate = Annotated[float, Meta(ge=LEAST_RATE, le=MOST_RATE)]
Placement = Literal["before", "after"]


class Table(Struct, forbid_unknown_fields=True, frozen=True):
    """A table of the TOML file."""


class Visits(Table, frozen=True):
    # A day, for customers at evenly spaced normal scores from -2.5 to 2.5.
    rates: Annotated[tuple[Rate, ...], Meta(min_length=1, max_length=101)]
    weekdays: Annotated[tuple[Scale, ...], Meta(min_length=7, max_length=7)]  # from Monday
    routine: Chance  # the share of a customer's visits that keep to their own weekday
    season: Spread
    peak_day: DayOfYear
    spell_days: Annotated[float, Meta(ge=1, le=3_650)]
    spell_spread: Spread
    joining: Annotated[float, Meta(ge=0, le=10)]  # a year, for each customer there at the start
    leaving: Annotated[float, Meta(ge=0, le=10)]  # a year

    def __post_init__(self) -> None:
        if max(self.weekdays) < 0.1:
            raise ValueError("The shop never opens: `weekdays` should average about 1")


class Baskets(Table, frozen=True):
    household_spread: Spread
    bulk_spread: Spread  # of how many further products and units a customer takes
    size_by_rate: Annotated[float, Meta(ge=-2, le=2)]  # log size for each normal score of rate
    big_shop_share: Chance
    big_shop_ratio: Multiple  # to a top-up
    trip_spread: Spread
    variety_by_size: Annotated[float, Meta(ge=-1, le=1)]  # how further products grow with a trip
    whim_share: Chance  # of trips whose errand follows taste only loosely
    forgetfulness: Chance
    forgetfulness_spread: Spread


class Tastes(Table, frozen=True):
    department_spread: Spread
    drift_spread: Spread
    spread_scale: Annotated[float, Meta(ge=0, le=2)]  # multiplies every category's spread
    cycle_scale: Scale  # and its cycle
    favourite_share: Chance  # of purchases that are the customer's usual product


class Category(Table, frozen=True, omit_defaults=True):
    name: Name
    department: Name
    popularity: Annotated[float, Meta(ge=1e-9, le=1_000)]  # mean appetite
    price: Annotated[float, Meta(ge=0.01, le=1e9)]
    margin: Annotated[float, Meta(ge=-1, le=1)] = 0.3
    spread: Spread = 1.0  # of appetite, between customers
    cycle_days: Annotated[float, Meta(ge=0, le=3_650)] = 3.0
    lines: Multiple = 1.0  # different products in a purchase
    quantity: Multiple = 1.0  # units in a line
    season: Spread = 0.0
    peak_day: DayOfYear = 0.0
    goes_with: Name | None = None


class Assortment(Table, frozen=True):
    products: Annotated[int, Meta(ge=1, le=1_000_000)]
    price_spread: Annotated[float, Meta(ge=0, le=2)]
    handling_share: Chance  # of sales: picking, packing and payment
    categories: Annotated[tuple[Category, ...], Meta(min_length=2, max_length=MOST_CATEGORIES)]

    def __post_init__(self) -> None:
        names = {category.name for category in self.categories}
        if len(names) < len(self.categories):
            raise ValueError("Two categories have the same name")
        if self.products < len(names):
            raise ValueError(f"{len(names):,} categories need at least as many `products`")
        for category in self.categories:
            if category.goes_with and category.goes_with not in names:
                raise ValueError(f"`goes_with` names {category.goes_with!r}, which is no category")


class Widget(Table, frozen=True):
    placements: Annotated[tuple[Placement, ...], Meta(min_length=1, max_length=2)]
    slots: Annotated[int, Meta(ge=1, le=50)]  # in each placement
    attention: Chance  # of noticing the first slot before checkout, in the app
    attention_spread: Spread
    app_share: Chance
    web_attention: Chance  # as a share of the app's
    after_attention: Chance  # as a share of that before checkout
    position_bias: Chance  # the share of attention kept from one slot to the next
    click_if_forgotten: Chance
    click_if_tempted: Chance  # times the chance of having needed the category
    click_if_idle: Chance
    add_if_forgotten: Chance
    add_otherwise: Chance


class LongTerm(Table, frozen=True):
    habit: Chance  # that a category first bought from the widget stays
    habit_appetite: Scale
    novelty: Chance  # the share of attention that fades
    novelty_half_life: Days
    pull_forward: Chance  # that an addition replaces the category's next purchase
    cannibalisation: Chance  # that an addition before checkout displaces another category
    fatigue: Chance  # the share of attention that a wholly poor slate costs
    churn: Chance  # of leaving for good after one
    loyalty: Chance  # the power of spend so far with which visits rise


class Faults(Table, frozen=True):
    lost_share: Annotated[float, Meta(ge=0, le=0.9)]  # of the units outside the control


class Scenario(Table, frozen=True):
    format: int
    description: str
    arms: tuple[str, ...]  # run unless others are asked for
    control: str  # if it is among the arms
    visits: Visits
    baskets: Baskets
    tastes: Tastes
    widget: Widget
    long_term: LongTerm
    faults: Faults
    catalog: Assortment
