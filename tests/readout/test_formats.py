import csv
import io
import json
import re
from html.parser import HTMLParser

import msgspec
import pandas as pd
import pytest
from experiments import shoppers

from abkit import Result, analyze, digits

INFERENCE = {"estimate", "se", "ci", "p_value", "lift", "lift_se", "lift_ci"}
HOSTILE = ["<script>alert(1)</script>", "=1+1", "[red]a|b\x1b[2J"]
METRIC = "$x_{$ <img src=x> [a](b)"


@pytest.fixture(scope="module")
def result():
    frame = shoppers(2000, effect=2).assign(day=lambda frame: frame.user_id % 5)
    return analyze(frame, primary="sales", metrics="clicks/views", segments="country", time="day")


@pytest.fixture(scope="module")
def hostile():
    frame = shoppers(900, arms=["control", *HOSTILE]).rename(columns={"sales": METRIC})
    return analyze(frame.replace("US", "<b>US"), metrics=METRIC, segments="country")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data + " "


def test_json_keeps_the_contract_and_reads_back_whole(result):
    document = json.loads(result.render("json"))
    assert (document["format"], document["control"]) == (1, "control")
    assert sum(document["units"].values()) == 2000
    assert set(document["checks"][0]) >= {"name", "status", "p_value", "message"}
    effect = document["effects"][0]
    assert set(effect) >= {"metric", "arm", "n_control", "n_arm", "control_mean", "arm_mean"}
    assert set(effect["raw"]) == set(effect["adjusted"]) >= INFERENCE
    assert effect["posterior"] is effect["not_estimable"] is None
    assert effect["variance_reduction"] > 0.5
    assert set(document["decision"][0]) == {"arm", "verdict", "reasons"}
    assert msgspec.json.decode(result.render("json"), type=Result) == result


def test_every_format_shows_the_same_numbers(result):
    effect = result.effect("sales")
    shown = [
        digits.percent_span(effect.corrected.lift_ci),
        digits.span(effect.corrected.ci),
        "Ship: new",
    ]
    pages = [Page(html).text for html in (result.render("html"), result._repr_html_())]
    for text in [repr(result), result.render("markdown"), *pages]:
        assert all(each in text for each in shown)
    table = pd.read_csv(io.StringIO(result.render("csv")))
    assert table.estimate[0] == pytest.approx(effect.adjusted.estimate)
    assert result.to_pandas().estimate.tolist() == pytest.approx(table.estimate[:2].tolist())
    assert set(table.slice) == {"overall", "country", "daily", "cumulative"}
    assert max(map(len, result.render().splitlines())) <= 80


def test_the_readout_has_its_charts_and_needs_nothing_else(result):
    html = result.render("html")
    assert html.count("<svg") == 6  # two twins, and two panels over time
    assert all(link.startswith(("#", "data:")) for link in Page(html).links)
    assert not re.search(r"url\((?!#)|@import", html)


def test_an_invalid_experiment_shows_no_win():
    frame = shoppers(3000, effect=9, shares=[0.7, 0.3]).assign(day=lambda f: f.user_id % 5)
    broken = analyze(frame, metrics="sales", segments="country", time="day")
    for text in (broken.render(), broken.render("markdown")):
        assert "Decide nothing" in text
        assert not re.search(r"better|\+\d", text)
    first = broken.render("csv").splitlines()[1]
    assert first.startswith("sales,new,invalid,sample_ratio")
    assert str(broken.effects[0].adjusted.estimate) in first


def test_text_keeps_the_sound_arm_beside_an_invalid_one():
    frame = shoppers(3000, effect=9, arms=["control", "sound", "lossy"])
    frame.loc[(frame.arm == "lossy") & (frame.user_id % 2 == 0), "sales"] = None
    result = analyze(frame, metrics="sales")
    for text in (result.render(), result.render("markdown")):
        assert "sound against control" in text
        assert "lossy against control" not in text


def test_a_segment_s_test_is_stated_once(result):
    for format in ("table", "markdown", "html"):
        shown = 1 if format == "table" else len(result.metrics)
        assert result.render(format).count("between levels") == shown


def test_users_text_stays_text(hostile):
    for html in (hostile.render("html"), hostile._repr_html_()):
        page = Page(html)
        assert not page.tags & {"script", "img"}
        assert all(text in page.text for text in (HOSTILE[0], METRIC, "<b>US"))
    assert "[red]a|b\\x1b[2J" in hostile.render()
    markdown = hostile.render("markdown")
    assert not re.search(r"<|\x1b|(?<!\\)\[", markdown)
    cells = [cell for row in csv.reader(io.StringIO(hostile.render("csv"))) for cell in row]
    assert "'=1+1" in cells
    assert "=1+1" not in cells


def test_digits_follow_the_uncertainty():
    assert digits.amount(1234.5678, (1200, 1270)) == "1,235"
    assert digits.amount(0.0123456, (0.0120, 0.0127), signed=True) == "+0.01235"
    assert digits.percent_span((-0.0312, 0.1049)) == "-3.1% to +10.5%"
    assert [digits.p_value(p) for p in (0.0499, 0.049, 0.5, 1e-9)] == [
        "0.049",
        "0.049",
        "0.50",
        "<0.0001",
    ]
