from dataclasses import replace
from itertools import groupby

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from recommenders import Recommender, RecommenderError, devices, make_policy
from recommenders.blocks import Bands, Block, Layout
from recommenders.evaluation import compare, hold_out
from recommenders.histories import Histories
from recommenders.mars import PRESETS, Mars
from recommenders.mars.batches import Teacher
from recommenders.mars.repeats import LEVEL_OF, LEVELS, UNSEEN, Sightings
from recommenders.mars.sequences import Sequences
from recommenders.stock import block_weights

N_ITEMS = 6
TINY = replace(PRESETS["default"], width=16, feed_forward=16, steps=5, batch_size=64)
TINY = replace(TINY, members=1, min_count=1)
baskets = st.sets(st.integers(0, N_ITEMS - 1), min_size=1, max_size=3).map(sorted)
shoppers = st.lists(st.lists(baskets, min_size=1, max_size=9), min_size=1, max_size=4)


def histories_of(rows, n_items=N_ITEMS):
    purchases = [
        (row, day, item)
        for row, history in enumerate(rows)
        for day, basket in enumerate(history)
        for item in basket
    ]
    keys = np.arange(len(rows), dtype=np.uint64)
    return Histories.from_purchases(keys, *np.array(purchases).T, n_items)


def steps_of(sequences):
    steps = [
        sequences.items[first : first + size].tolist()
        for first, size in zip(sequences.start, sequences.sizes, strict=True)
    ]
    return [
        steps[low:high] for low, high in zip(sequences.bounds, sequences.bounds[1:], strict=False)
    ]


def walks(customers, items, length):
    """Each customer goes round the catalog one item at a time."""
    who, when = np.divmod(np.arange(customers * length), length)
    return pd.DataFrame({"customer_id": who, "item_id": (7 * who + when) % items, "time": when})


@given(shoppers)
def test_rare_items_and_then_adjacent_repeats_are_removed(rows):
    numbers = np.array([0, 1, -1, 3, -1, 5])
    expected = []
    for history in rows:
        kept = filter(None, ([item for item in basket if numbers[item] >= 0] for basket in history))
        runs = [list(run) for _, run in groupby(kept)]
        expected.append([step for run in runs for step in (run if run[0][1:] else run[:1])])
    assert steps_of(Sequences.of(histories_of(rows), numbers)) == expected


@given(st.lists(st.integers(1, 12), min_size=1, max_size=4), st.integers(1, 5))
def test_windows_teach_every_step_once(lengths, longest):
    rows = [[[day % 2] for day in range(length)] for length in lengths]
    sequences = Sequences.of(histories_of(rows), np.arange(N_ITEMS))
    _, first, sizes = sequences.windows(longest, only_latest=False)
    taught = sorted(
        step for low, n in zip(first, sizes, strict=True) for step in range(low, low + n)
    )
    assert taught == sorted(set(range(sum(lengths))) - set(sequences.bounds - 1))
    _, _, sizes = sequences.windows(longest, only_latest=True)
    assert sizes.tolist() == [min(length - 1, longest) for length in lengths if length > 1]


@given(shoppers)
def test_repeat_cells_match_a_plain_look_back(rows):
    steps = [(history[: depth + 1], depth) for history in rows for depth in range(len(history))]
    expected = np.full((len(steps), N_ITEMS), UNSEEN)
    for token, (past, depth) in enumerate(steps):
        for item in {item for basket in past for item in basket}:
            times = [time for time, basket in enumerate(past) if item in basket]
            levels = LEVEL_OF[[len(times) - 1, depth - times[-1], depth]]
            expected[token, item] = np.ravel_multi_index(levels, [LEVELS] * 3)
    entries = [(item, token) for token, (past, _) in enumerate(steps) for item in past[-1]]
    lengths = np.array([len(history) for history in rows])
    sightings = Sightings(*np.array(entries).T, lengths)

    tokens, items = np.indices(expected.shape).reshape(2, -1)
    assert (sightings.cells_of(items, tokens) == expected.ravel()).all()
    found = np.full_like(expected, UNSEEN)
    tokens, which, cells = sightings.among(np.ones(len(entries), bool))
    found[tokens, sightings.items[which]] = cells
    assert (found == expected).all()
    tokens, items, cells = sightings.at_ends()
    is_alone = [steps[token][0][-1] == [item] for token, item in zip(tokens, items, strict=True)]
    assert (expected[tokens, items] + LEVELS * np.array(is_alone) == cells).all()
    assert len(cells) == (expected[np.cumsum(lengths) - 1] != UNSEEN).sum()


def test_a_basket_is_one_step_whose_targets_are_later_baskets():
    histories = histories_of([[[0, 1], [2, 3], [4]]])
    config = replace(TINY, horizon=2, horizon_decay=0.5)
    teacher = Teacher(Sequences.of(histories, np.arange(6)), np.array([0]), np.ones(6), config)
    batch = teacher.draw(np.random.default_rng(0), 2)
    assert batch.steps.positions.tolist() == [98, 99]
    assert (batch.askers.tolist(), batch.targets.tolist()) == ([0, 0, 0, 1], [2, 3, 4, 4])
    assert batch.weights.tolist() == pytest.approx([0.2, 0.2, 0.2, 0.4])


def test_bands_and_ends_match_torchs_own_causal_layer_on_each_sequence():
    with devices.seeded(0, torch.device("cpu")):
        block, lengths = Block(8, 2, 16, 0.0), np.array([1, 3, 6, 7, 20, 41, 50])
        tokens = torch.randn(lengths.sum(), 8)
    stock = torch.nn.TransformerEncoderLayer(8, 2, 16, 0.0, norm_first=True)
    stock.load_state_dict({key[1:]: value for key, value in block_weights(block, "").items()})
    causal = torch.nn.Transformer.generate_square_subsequent_mask
    expected = [stock(one, causal(len(one))) for one in tokens.split(lengths.tolist())]
    torch.testing.assert_close(block(tokens, Bands.of(lengths), causal=True), torch.cat(expected))
    ends = torch.stack([each[-1] for each in expected])
    torch.testing.assert_close(block.at_ends(tokens, Layout.of(lengths)), ends)


def test_the_loss_is_the_surprise_of_the_scores_that_are_served():
    history = [[0], [1, 2], [0], [3], [1]]
    policy = Mars(replace(TINY, horizon=1, layers=2))
    policy.fit(histories_of([history, [[4], [5]]]))
    # Serving moves a shorter history's positions along, so make them all alike.
    policy.model.members[0].positions.data.zero_()
    by_age = policy.model.members[0].by_age.data
    by_age[0] = by_age[1]  # as a lone last item is served
    sequences = Sequences.of(histories_of([history]), policy.numbers)
    batch = Teacher(sequences, np.array([0]), policy.counts, policy.config).draw(
        np.random.default_rng(0), 4
    )
    scores = policy.score(histories_of([history[:stop] for stop in range(1, 5)]), np.zeros(4))
    chances = torch.from_numpy(scores).log_softmax(dim=1)
    surprise = np.mean([-chances[at, basket].mean() for at, basket in enumerate(history[1:])])
    assert policy.model([batch]).item() == pytest.approx(surprise, rel=1e-5)


def test_a_score_is_the_mean_of_the_members_own():
    histories, days = histories_of([[[0], [1, 2], [0]], [[3], [4], [5]]]), np.zeros(2)
    policy = Mars(replace(TINY, members=2))
    policy.fit(histories)
    each = []
    for member in ("member0", "member1"):
        own = {
            key.replace(member, "member0"): value
            for key, value in policy.arrays().items()
            if key.startswith((member, "counts"))
        }
        alone = Mars(TINY)
        alone.restore(own)
        each.append(alone.score(histories, days))
    assert not np.allclose(*each)
    assert policy.score(histories, days) == pytest.approx(np.mean(each, axis=0), abs=1e-5)


def test_turns_go_through_every_history_before_any_comes_again():
    sequences = Sequences.of(histories_of([[[item], [5]] for item in range(5)]), np.arange(6))
    teacher, rng = Teacher(sequences, np.arange(5), np.ones(6), TINY), np.random.default_rng(0)
    read = [item for turn in range(5) for item in teacher.draw(rng, 2, turn).steps.items.tolist()]
    assert sorted(read[:5]) == sorted(read[5:]) == [0, 1, 2, 3, 4]


def test_sampled_negatives_stand_for_the_whole_catalog():
    rng = np.random.default_rng(0)
    counts, values = rng.integers(1, 200, 50).astype(float), rng.random(50)
    sequences = Sequences.of(histories_of([[[0], [1]]], 50), np.arange(50))
    teacher = Teacher(sequences, np.array([0]), counts, replace(TINY, negatives=10))
    batches = [teacher.draw(rng, 1) for _ in range(400)]
    sums = [values[b.used[b.rivals].numpy()] @ b.rival_weights.exp().numpy() for b in batches]
    assert np.mean(sums) == pytest.approx(values.sum(), abs=4 * np.std(sums) / 20)


@pytest.mark.parametrize(
    "changes", [{}, {"negatives": 16}, {"loss": "bce", "repeats": False}, {"loss": "bce"}], ids=str
)
def test_each_loss_learns_what_comes_next(changes):
    config = replace(TINY, steps=80, epochs=80, horizon=1, dropout=0, input_dropout=0)
    policy = Mars(config.changed(changes | {"learning_rate": 0.02, "batch_size": 128}))
    outcomes = compare({"mars": policy}, hold_out(walks(60, 30, 6)))
    assert outcomes.metric("recall", "mars", 2).mean() > 0.9


@pytest.mark.parametrize("changes", [{}, {"negatives": 8}, {"loss": "bce"}], ids=str)
def test_mixed_precision_gives_nearly_the_same_loss_and_finite_gradients(changes):
    policy = Mars(TINY.changed(changes))
    lessons = policy.prepare(Recommender(policy).training_histories(walks(20, 30, 9)))
    batch = lessons.draw(np.random.default_rng(0), 64, 0)
    with devices.autocast(torch.device("cpu"), torch.bfloat16):
        loss = policy.model.eval()(batch)
    loss.backward()
    assert loss.item() == pytest.approx(policy.model(batch).item(), rel=0.02)
    assert all(weight.grad.isfinite().all() for weight in policy.model.parameters())


def test_the_item_seen_last_is_not_buried_where_customers_return_to_items():
    rng = np.random.default_rng(0)
    who, when = np.divmod(np.arange(150 * 12), 12)
    favourites = rng.integers(60, size=(150, 3))
    items = favourites[who, rng.integers(3, size=len(who))]
    log = pd.DataFrame({"customer_id": who, "item_id": items, "time": when})
    config = replace(TINY, steps=60, horizon=1, learning_rate=0.02, batch_size=256)
    served = Recommender(Mars(config)).fit(log).recommend(log, k=3)
    assert len(served.merge(log[when == 11], on=["customer_id", "item_id"])) > 0.9 * 150


def test_only_the_latest_steps_are_read_and_rare_items_come_last():
    log = pd.concat(
        [walks(20, 10, 8), pd.DataFrame({"customer_id": [0], "item_id": 99, "time": 6.5})]
    )
    recommender = Recommender(Mars(replace(TINY, length=3, min_count=2))).fit(log)
    served = recommender.recommend(log, 9, k=11)
    assert_frame_equal(served, recommender.recommend(log[log["time"].isin([5, 6, 7])], 9, k=11))
    assert set(served.query("rank == 11")["item_id"]) == {99}


def test_times_of_day_order_views_unless_baskets_are_named():
    log = walks(20, 10, 4)
    timed = log.assign(time=pd.Timestamp("2025-01-01") + pd.to_timedelta(log["time"], unit="min"))
    by_day, by_minute = (Recommender(Mars(TINY)).fit(each).recommend(each) for each in (log, timed))
    assert_frame_equal(by_day, by_minute)
    with pytest.raises(RecommenderError, match="different items at two times"):
        Recommender(Mars(TINY)).fit(timed.assign(basket_id=timed["customer_id"]))


def test_a_stopped_run_resumes_to_the_same_model(tmp_path):
    log, config = walks(20, 10, 6), replace(TINY, steps=8, patience=3)

    def stop(stage, done, total):
        if done == 4:
            raise KeyboardInterrupt

    first, second = Mars(config), Mars(config)
    for policy in (first, second):
        policy.resume_from(tmp_path / "checkpoint", 0)
    with pytest.raises(KeyboardInterrupt):
        Recommender(first).fit(log, stop)
    resumed, whole = (Recommender(each).fit(log).recommend(log) for each in (second, Mars(config)))
    assert_frame_equal(resumed, whole, check_exact=True)


@pytest.mark.parametrize("change", [{"length": 10**6}, {"heads": 7}, {"loss": "hinge"}], ids=str)
def test_a_bad_setting_is_refused(change):
    with pytest.raises(RecommenderError, match=next(iter(change))):
        make_policy("mars", settings=change)
