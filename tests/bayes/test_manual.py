"""The examples on priors and peeking work as they stand."""

from experiments import shoppers
from test_docs import example

import abkit


def test_the_prior_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(example("priors.md", "python"), {})
    assert (tmp_path / "prior.json").is_file()


def test_the_plan_example(tmp_path):
    (tmp_path / "plan.toml").write_text(example("peeking.md", "toml"))
    result = abkit.analyze(shoppers(), primary="sales", spec=tmp_path / "plan.toml", look=2)
    assert "Look 2 of 4" in result.render()
