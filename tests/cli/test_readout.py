import shlex

from experiments import shoppers
from typer.testing import CliRunner

import abkit
from abkit.cli import make_app
from abkit.readout.origin import origin_of


def invoke(*words):
    return CliRunner().invoke(make_app(), words, catch_exceptions=False)


def test_the_pages_command_writes_the_same_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = shoppers(900, arms=["-old", "it's new"], shares=[0.6, 0.4])
    frame.assign(sales_w1=frame.sales / 2, sales_w2=frame.age).to_csv("my $data.csv", index=False)
    options = {
        "control": "-old",
        "split": {"-old": 60, "it's new": 40},
        "primary": "sales",
        "guardrails": ["clicks/views"],
        "margin": 0.05,
        "where": "country <> 'FR'",
        "covariates": "age",
        "sequential": True,
        "prior": "asos",
    }
    for make in (abkit.analyze, abkit.make_readout):
        result = make("my $data.csv", **options)
        ((_, line),) = origin_of(result).commands
        invoke(*shlex.split(line)[1:], "--out", "readout.html")
        assert (tmp_path / "readout.html").read_text("utf-8") == result.render("html")
    assert result.long_term.units == result.units


def test_a_saved_result_prints_as_its_analysis_did(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = abkit.analyze(shoppers(3000, shares=[0.7, 0.3]), metrics="sales")
    result.save("broken.json")
    assert invoke("readout", "broken.json").stdout == result.render()
    assert invoke("readout", ".", "--strict").exit_code == 1
