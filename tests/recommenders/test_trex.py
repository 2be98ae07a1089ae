from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd
import pytest
import torch
from torch.testing import assert_close

from recommenders import Recommender, make_policy
from recommenders.evaluation import compare, hold_out, tables
from recommenders.histories import Histories
from recommenders.trex import PRESETS, TRex, habits, splitting
from recommenders.trex import policy as trex_policy
from recommenders.trex.config import Encoding, Splitting
from recommenders.trex.positions import Positions
from recommenders.trex.splitting import NO_TARGET, Splitter
from recommenders.trex.trends import Trends
from simulations import purchase_log

BASKETS = {0: [0], 4: [1, 2], 10: [0, 1, 2, 3, 4, 5], 11: [5], 20: [3, 4]}
END, START = 6, 7


def histories_of(baskets, n_items=6):
    days, items = np.array([(day, item) for day in baskets for item in baskets[day]]).T
    return Histories.from_purchases(np.zeros(1, np.uint64), 0 * days, days, items, n_items)


def untrained(config, rows=16):
    """A policy for BASKETS, and a batch of samples."""
    policy = TRex(config)
    lessons = policy.prepare(histories_of(BASKETS))
    policy.model.cpu().eval()
    return policy, lessons.draw(np.random.default_rng(0), rows)[0]


def splits(config, name):
    """Each sample's pivot day, what the encoder reads, the targets and the pivot basket."""
    changes = {"positions": "learned", "history_tokens": 99, "target_tokens": 3}
    _, sample = untrained(replace(config, splitting=name, **changes), 400)
    read = sample.past.tokens.items.tensor_split(sample.past.tokens.layout.bounds[1:-1].long())
    for row, pivot in enumerate(sample.prompt.positions[::3].tolist()):
        targets = [item for item in sample.targets[row].tolist() if item != NO_TARGET]
        basket = sorted(sample.basket_items[sample.basket_rows == row].tolist())
        yield pivot, read[row].tolist(), targets, basket


def test_trex_beats_ptop_on_held_out_baskets():
    policies = {"trex": TRex(replace(PRESETS["quick"], steps=150)), "ptop": make_policy("ptop")}
    outcomes = compare(policies, hold_out(purchase_log(3000, seed=2)))
    assert (
        tables.paired(*(outcomes.metric("recall", name, 10) for name in policies))["lift_low"] > 0
    )


def test_dynamic_splitting_targets_the_next_purchases_in_a_shuffled_order(tiny_config):
    firsts = {}
    for pivot, read, targets, basket in splits(tiny_config, "dynamic"):
        assert read == [START, *(item for day in BASKETS if day < pivot for item in BASKETS[day])]
        assert basket == BASKETS[pivot]
        days = [day for day in BASKETS if day >= pivot for _ in BASKETS[day]][:3]
        assert all(item in BASKETS[day] for day, item in zip(days, targets, strict=True))
        firsts.setdefault(pivot, set()).add(targets[0])
    assert firsts == {day: set(items) for day, items in BASKETS.items() if day}


def test_dynamic_pivots_are_the_baskets_nearest_a_uniform_time(tiny_config):
    policy, _ = untrained(replace(tiny_config, positions="learned", recent_bias=0))
    sample = Splitter(histories_of(BASKETS), policy.reader).draw(np.random.default_rng(0), 5000)
    pivots = sample.prompt.positions[:: tiny_config.target_tokens]
    shares = np.bincount(pivots)[[4, 10, 11, 20]] / 5000
    assert shares == pytest.approx(np.diff([0, 7, 10.5, 15.5, 20]) / 20, abs=0.02)


def test_session_splitting_marks_the_end_of_every_basket(tiny_config):
    for pivot, read, targets, basket in splits(tiny_config, "session"):
        assert read[1:] == [item for day in BASKETS if day < pivot for item in [*BASKETS[day], END]]
        assert basket == BASKETS[pivot]
        assert sorted(targets) == [*basket, END] if len(basket) < 3 else set(targets) < set(basket)


def test_intra_basket_splitting_shows_part_of_the_basket_and_asks_for_the_rest(tiny_config):
    shown = set()
    for pivot, read, targets, basket in splits(tiny_config, "intra_basket"):
        begun = read[1 + sum(len(items) for day, items in BASKETS.items() if day < pivot) :]
        assert sorted(begun + basket) == BASKETS[pivot]
        assert set(targets) <= set(basket)
        shown.add(len(begun))
    assert shown == set(range(6))


def test_what_each_position_encoding_depends_on(tiny_config):
    def rows(name, days, pivot):
        positions = Positions(replace(tiny_config, positions=name), 700, 1064)
        return positions.of(np.array(days), np.array(pivot), np.array([-2, -1])).tolist()

    assert (
        rows("relative_days", [710, 712], 713) == rows("relative_days", [910, 912], 913) == [4, 1]
    )
    assert rows("sequential", [710, 712], 713) == rows("sequential", [800, 900], 999)
    assert rows("learned", [710, 5000], 713) == rows("sinusoidal", [710, 5000], 999) == [10, 364]
    assert rows("weekly", [713, 714], 999) == [1, 2]
    old, recent = (np.ptp(rows("sigmoid", [day, day + 30], 1065)) for day in (700, 1030))
    assert recent > 5 * old


@pytest.mark.parametrize(
    "change",
    [{"positions": name} for name in get_args(Encoding)]
    + [{"splitting": name} for name in get_args(Splitting)[1:]]
    + [{"repeat_width": 0, "set_loss_weight": 0}, {"members": 2}],
    ids=str,
)
def test_every_option_learns_a_plain_habit(tiny_config, change):
    rows = [(n, 2 * (n % 4) + m, day) for n in range(8) for m in (0, 1) for day in range(6)]
    log = pd.DataFrame(rows, columns=["customer_id", "item_id", "time"])
    policy = TRex(replace(tiny_config, steps=60, epochs=99, learning_rate=0.02, **change))
    outcomes = compare({"trex": policy}, hold_out(log))
    assert outcomes.metric("recall", "trex", 2).mean() > 0.8


def test_suggestions_follow_the_cart(tiny_config):
    """A basket is one of three pairs, at random: only the cart tells which."""
    pairs = np.random.default_rng(0).integers(3, size=(100, 8))
    rows = [(n, 2 * pair + m, day) for (n, day), pair in np.ndenumerate(pairs) for m in (0, 1)]
    log = pd.DataFrame(rows, columns=["customer_id", "item_id", "time"])
    config = replace(tiny_config, steps=100, batch_size=32, learning_rate=0.02, target_tokens=2)
    config = replace(config, epochs=9, dropout=0, weight_decay=0, sequence_loss_weight=1)
    recommender = Recommender(TRex(config)).fit(log)
    cart = pd.DataFrame({"customer_id": range(6), "item_id": range(6)})
    assert recommender.recommend(log, k=1, cart=cart)["item_id"].tolist() == [1, 0, 3, 2, 5, 4]
    baskets = recommender.recommend(log, k=2, generate=True)["item_id"].to_numpy().reshape(-1, 2)
    assert (baskets[:, 0] // 2 == baskets[:, 1] // 2).all()


def test_habits_match_a_count_by_hand():
    read = habits.read_habits(histories_of({0: [0, 3], 7: [0]}), np.array([14]), (7.0,))
    assert read.items.tolist() == [0, 3]
    frequencies = (read.pairs[:, :10] / 2) ** 2
    assert_close(frequencies[:, 0], torch.tensor([2, 1]) / 2.5)
    assert_close(frequencies[:, 2], torch.tensor([0.75, 0.25]) / 1.25)
    assert_close(read.shares, torch.tensor([1.5, 0.5]) / 2.5)
    assert_close(read.pairs[:, 10], torch.tensor([7, 14]) ** -0.5)


def test_a_trend_knows_only_of_earlier_days():
    def trends(baskets):
        return Trends.of(histories_of(baskets), (2.0,), 0, 20).on(np.array([5, 11, 12]))[:, 0]

    usual, changed = trends(BASKETS), trends(BASKETS | {11: [0], 20: [1]})
    np.testing.assert_array_equal(usual[:2], changed[:2])
    assert usual[2, 5] > changed[2, 5]


def test_the_network_scores_an_empty_history(tiny_config):
    policy, _ = untrained(tiny_config)
    day = np.array([0])
    past = policy.reader.past(histories_of(BASKETS).before(day), day)
    prompt = policy.reader.prompt(np.empty((1, 0), int), day[:, None], day)
    assert policy.model.next_item(past, prompt, torch.tensor([0])).isfinite().all()


def test_a_decoder_step_sees_earlier_targets_only(tiny_config):
    policy, sample = untrained(tiny_config)
    items = sample.prompt.items.clone()
    items[3 :: tiny_config.target_tokens] = (items[3 :: tiny_config.target_tokens] + 1) % 6
    for step, is_same in [(0, True), (2, True), (3, False)]:
        before, after = (
            policy.model.next_item(sample.past, prompt, torch.full([16], step))
            for prompt in (sample.prompt, sample.prompt._replace(items=items))
        )
        assert torch.allclose(before, after) == is_same


def test_the_loss_reaches_every_parameter(tiny_config):
    policy, sample = untrained(tiny_config)
    policy.model([sample]).backward()
    assert [name for name, value in policy.model.named_parameters() if not value.grad.any()] == []


@pytest.mark.parametrize("name", ["dynamic", "session"])
def test_sampled_softmax_gives_nearly_the_full_loss(tiny_config, monkeypatch, name):
    policy = TRex(replace(tiny_config, splitting=name))
    baskets = {day: [97 * item + 5 for item in items] for day, items in BASKETS.items()}
    lessons = policy.prepare(histories_of(baskets, 6_000))
    full = lessons.draw(np.random.default_rng(0), 16)
    monkeypatch.setattr(splitting, "MOST_ITEMS_IN_FULL", 0)
    sampled = lessons.draw(np.random.default_rng(0), 16)
    assert len(sampled[0].past.shortlist.items) < 2_100
    model = policy.model.cpu().eval()
    assert model(sampled).item() == pytest.approx(model(full).item(), abs=0.05)


def test_the_paper_preset_has_a_standard_stacks_44m_parameters():
    policy, _ = untrained(PRESETS["paper"], rows=1)
    assert round(sum(weight.numel() for weight in policy.model.parameters()) / 1e6) == 44


def test_a_huge_customer_costs_no_more_than_a_window(tiny_config, monkeypatch):
    monkeypatch.setattr(habits, "LONGEST_HISTORY", 50)
    policy = TRex(tiny_config)
    lessons = policy.prepare(histories_of({day: [day] for day in range(5000)}, 5000))
    past = lessons.draw(np.random.default_rng(0), 8)[0].past
    assert len(past.habits.items) <= 8 * 50
    assert len(past.tokens.items) <= 8 * (tiny_config.history_tokens + 1)


def test_logs_that_cannot_be_learned_from_are_refused(tiny_config):
    with pytest.raises(ValueError, match="two baskets"):
        TRex(tiny_config).fit(histories_of({0: [0, 1]}))
    with pytest.raises(ValueError, match="categories"):
        TRex(tiny_config).fit(histories_of(BASKETS, trex_policy.MOST_ITEMS + 1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"heads": 5}, "divide"),
        ({"steps": 0}, "steps must be positive"),
        ({"steps": "1.5"}, "Cannot set steps"),
        ({"half_lives": "7,-1"}, "half_lives"),
        ({"learning_rate": "nan"}, "learning_rate"),
        ({"positions": "rotary"}, "weekly"),
        ({"layers": 2}, "no setting 'layers'"),
        ({"width": 10**6}, "at most"),
    ],
)
def test_a_bad_setting_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        PRESETS["quick"].changed(change)
