"""The trainer, its checkpoints and the GPU paths, as far as a CPU can run them."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.attention.varlen import varlen_attn
from torch.nn.functional import scaled_dot_product_attention
from torch.testing import assert_close

from recommenders import Recommender, benchmark, blocks, devices, trainer
from recommenders.blocks import Layout
from recommenders.settings import Training
from recommenders.trex import TRex
from recommenders.trex.model import Transformer
from recommenders.trex.stock import StockTransformer

CPU = torch.device("cpu")


def scores(log, policy, progress=lambda *_: None):
    return Recommender(policy).fit(log, progress).recommend(log)["score"].to_numpy()


@pytest.fixture
def stack(tiny_config):
    """A transformer without dropout, its settings, and an input of uneven lengths."""
    config = replace(tiny_config, dropout=0, encoder_layers=2, decoder_layers=2)
    with devices.seeded(0, CPU):
        memory, states = torch.randn(26, config.width), torch.randn(12, config.width)
        inputs = (memory, Layout.of(np.array([1, 20, 5])), states, Layout.of(np.full(3, 4)))
        return Transformer(config), config, inputs


def test_the_blocks_compute_what_nn_transformer_does(stack):
    ours, config, inputs = stack
    assert_close(ours(*inputs), StockTransformer(ours, config)(*inputs))


def test_a_sequence_gives_the_same_alone_as_beside_longer_ones(stack):
    ours, _, (memory, _, states, _) = stack
    alone = ours(memory[21:], Layout.of(np.array([5])), states[8:], Layout.of(np.array([4])))
    assert_close(alone[0], ours(*stack[2])[2])


def test_the_ragged_kernel_is_given_the_right_sequences(stack, monkeypatch):
    def by_the_documentation(query, key, value, query_bounds, key_bounds, most_query, most_key):
        assert query_bounds.dtype == key_bounds.dtype == torch.int32
        assert query_bounds.diff().max() <= most_query
        assert key_bounds.diff().max() <= most_key
        parts = [
            tokens.transpose(0, 1).split(bounds.diff().tolist(), dim=1)
            for tokens, bounds in [(query, query_bounds), (key, key_bounds), (value, key_bounds)]
        ]
        return torch.cat(list(map(scaled_dot_product_attention, *parts)), dim=1).transpose(0, 1)

    ours, _, inputs = stack
    padded = ours(*inputs)
    monkeypatch.setattr(blocks, "has_ragged_kernel", lambda query: True)
    monkeypatch.setattr(blocks, "varlen_attn", by_the_documentation, raising=False)
    assert_close(ours(*inputs), padded)


def test_torchs_ragged_kernel_accepts_the_call_forwards_and_backwards(stack, monkeypatch):
    """On the meta device, which works out shapes and nothing else."""
    monkeypatch.setattr(blocks, "varlen_attn", varlen_attn, raising=False)
    monkeypatch.setattr(blocks, "has_ragged_kernel", lambda query: True)
    ours, config, inputs = stack
    inputs = torch.utils._pytree.tree_map_only(torch.Tensor, lambda part: part.to("meta"), inputs)
    states = ours.to("meta")(*inputs)
    states.sum().backward()
    assert states.shape == (3, 4, config.width)
    assert all(weight.grad is not None for weight in ours.parameters())


def test_the_seed_decides_training_and_the_callers_random_state_is_kept(log, tiny_config):
    state = torch.get_rng_state()
    first, again, other = (scores(log, TRex(tiny_config, seed)) for seed in (1, 1, 2))
    np.testing.assert_allclose(first, again, atol=1e-2 if torch.cuda.is_available() else 0, rtol=0)
    assert not np.allclose(first, other)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
def test_mixed_precision_trains_much_as_float32_does(monkeypatch, log, tiny_config, precision):
    config = replace(tiny_config, dropout=0)
    expected = scores(log, TRex(config))
    monkeypatch.setattr(devices, "training_precision", lambda device: precision)
    np.testing.assert_allclose(scores(log, TRex(config)), expected, atol=0.15)


def test_batches_drawn_ahead_for_a_gpu_are_the_same_batches(monkeypatch):
    monkeypatch.setattr(devices, "moved", lambda batch, device: batch)
    lessons = trainer.Lessons(lambda rng, count, turn: rng.random(count).tolist(), 10)
    ahead, plain = (
        list(trainer.batches(lessons, 3, 0, range(2, 11), torch.device(kind)))
        for kind in ("cuda", "cpu")
    )
    assert ahead == plain
    assert len({tuple(batch) for batch in plain}) == 9


class Line(nn.Module):
    """One weight, which Adam moves towards each batch's value by the learning rate."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(()))

    def forward(self, value):
        return (self.weight - value).abs()


def test_early_stopping_waits_its_patience_and_keeps_the_best_epoch():
    settings = Training(
        steps=999, epochs=99, batch_size=1, learning_rate=1, schedule="constant", patience=3
    )
    model, steps = Line(), []
    lessons = trainer.Lessons(lambda rng, count, turn: 100.0, epoch_samples=2, validation=[6.0])
    trainer.train(
        model, lessons, replace(settings, weight_decay=0), 0, lambda n, _: steps.append(n)
    )
    assert len(steps) == 6 + 3 * 2
    assert model.weight.item() == pytest.approx(6)


@pytest.mark.parametrize("change", [{}, {"patience": 9, "batch_size": 256}], ids=str)
def test_a_resumed_run_ends_exactly_as_an_unbroken_one(log, tiny_config, tmp_path, change):
    def resumable(seed=0):
        policy = TRex(replace(tiny_config, steps=8, **change), seed)
        policy.device = CPU  # a GPU's sums come in no fixed order
        policy.resume_from(tmp_path / "checkpoint", every_seconds=0)
        return policy

    def interrupt(stage, done, total):
        if done == 5:
            raise KeyboardInterrupt

    expected, steps = scores(log, resumable()), []
    (tmp_path / "checkpoint").unlink()
    with pytest.raises(KeyboardInterrupt):
        scores(log, resumable(), interrupt)
    for other_log, seed in [(log[1:], 0), (log, 1)]:
        with pytest.raises(ValueError, match="another log or other settings"):
            scores(other_log, resumable(seed))
    resumed = scores(log, resumable(), lambda stage, done, total: steps.append(done))
    assert steps == [6, 7, 8]
    np.testing.assert_array_equal(resumed, expected)


@pytest.mark.parametrize("model", ["trex", "mars"])
def test_the_benchmark_compares_like_with_like(log, tmp_path, model):
    log.to_parquet(tmp_path / "log.parquet")
    flags = f"--models {model} --presets quick --variants stock eager"
    flags += " --batch-size 8 --steps 3 --warm-up 1"
    stock, eager = benchmark.main([str(tmp_path / "log.parquet"), *flags.split()]).to_dict(
        "records"
    )
    assert stock["validation loss"] == pytest.approx(eager["validation loss"], rel=0.02)
    assert stock["x stock"] == 1
