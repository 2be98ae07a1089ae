"""Every kind of page, in headless Chromium."""

import json
import re
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from experiments import shoppers

import abkit
from simulations import purchase_log
from simulations.calibration import fitting, likeness

PHONE = 390
ARMS = ["control", "<script>alert(1)</script>", '"><img src=x onerror=alert(1)>' + "W" * 70]
METRIC = "</text></svg><svg onload=alert(1)>{{ 7*7 }}"
SMALLEST_TEXT = """() => Math.min(99, ...[...document.querySelectorAll('svg text')]
    .filter(text => text.getBoundingClientRect().width && text.textContent.trim())
    .map(text => { const m = text.getScreenCTM();
        return parseFloat(getComputedStyle(text).fontSize) * Math.hypot(m.a, m.b); }))"""


@contextmanager
def opened(browser, report, folder, **settings):
    """At a phone's width. Nothing but the file may be asked for, and nothing may go wrong."""
    report.save(path := folder / "page.html")
    page = browser.new_page(viewport={"width": PHONE, "height": 800}, offline=True, **settings)
    events = []
    page.on("request", lambda each: each.url.startswith("data:") or events.append(each.url))
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", events.append)
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    page.goto(path.as_uri())
    yield page
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE
    assert page.locator("script, img, iframe, [onload], [onerror]").count() == 0
    assert events == [path.as_uri()]
    assert path.stat().st_size < 1_000_000
    page.close()


def numbers(text):
    """Each number in the text, within half of its last digit."""
    return [
        pytest.approx(float(found[0].replace(",", "")), abs=0.5001 * 10.0 ** -len(found[1] or ""))
        for found in re.finditer(r"[-+]?\d[\d,]*(?:\.(\d+))?", text)
    ]


def test_the_whole_page_shows_the_numbers_of_its_json(browser, whole, tmp_path):
    saved = json.loads(whole.render("json"))
    with opened(browser, whole, tmp_path) as page:
        rows = page.locator("table.stacks").first.locator("tbody tr").all()
        for row, effect in zip(rows, saved["effects"], strict=True):
            if not effect["adjusted"]:
                continue
            lift, change, truth, _, control, arm = map(numbers, row.locator("td").all_inner_texts())
            adjusted, corrected = effect["adjusted"], effect["corrected"]
            assert lift == [100 * x for x in (adjusted["lift"], *corrected["lift_ci"])]
            assert change == [adjusted["estimate"], *corrected["ci"]]
            assert truth == [100 * effect["truth"]["lift"], effect["truth"]["effect"]]
            assert control == [effect["control_mean"], effect["n_control"]]
            assert arm == [effect["arm_mean"], effect["n_arm"]]
        headline = page.locator(".headline b")
        assert numbers(headline.inner_text()) == [100 * saved["effects"][0]["adjusted"]["lift"]]
        assert page.locator(".verdict p").last.bounding_box()["y"] < 600  # the first screen
        assert page.locator("#later svg").count() == 2
        assert page.evaluate(SMALLEST_TEXT) >= 11


def test_hostile_names_are_inert(browser, tmp_path):
    frame = shoppers(900, arms=ARMS).rename(columns={"sales": METRIC}).replace("US", ARMS[2])
    frame.assign(day=frame.user_id % 3).to_csv(path := tmp_path / "<b>it's.csv", index=False)
    result = abkit.analyze(path, metrics=METRIC, segments="country", time="day", prior="asos")
    with opened(browser, result, tmp_path) as page:
        assert all(name in page.inner_text("main") for name in [*ARMS, METRIC, path.name])
        assert page.evaluate(SMALLEST_TEXT) >= 11
    with opened(browser, abkit.make_readout([result, result, result]), tmp_path) as page:
        assert ARMS[1] in page.inner_text("main")


def test_an_invalid_experiment_leads_with_that_and_shows_no_lift(browser, tmp_path):
    result = abkit.analyze(shoppers(3000, effect=9, shares=[0.7, 0.3]), metrics="sales")
    with opened(browser, result, tmp_path) as page:
        shown = page.inner_text("main")
        assert shown.index("Not healthy") < shown.index("Invalid: new") < shown.index("What to do")
        assert not re.search(r"\+\d|Ship", shown)
        assert page.locator("svg").count() == 0


def test_five_arms_and_forty_metrics_in_the_dark_and_in_print(browser, tmp_path):
    frame = shoppers(2000, arms=["control", *"abcd"])[["arm", "sales"]]
    others = pd.DataFrame(np.random.default_rng(0).gamma(2, 1, (2000, 39))).add_prefix("metric_")
    result = abkit.analyze(frame.join(others), primary="sales", metrics=list(others))
    paper = "getComputedStyle(document.body).backgroundColor"
    with opened(browser, result, tmp_path, color_scheme="dark") as page:
        assert page.evaluate(paper) == "rgb(20, 24, 30)"
        name = page.locator("svg.narrow text", has_text="metric_0").first
        assert name.evaluate("text => getComputedStyle(text).fill") == "rgb(230, 234, 240)"
        page.emulate_media(media="print")
        assert page.evaluate(paper) == "rgb(254, 254, 254)"
        page.emulate_media(media="screen")


@pytest.mark.parametrize("kind", ["recommender", "calibration", "prior"])
def test_the_other_reports_share_the_look(browser, kind, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "ROUNDS", 2)
    monkeypatch.setattr(fitting, "BASKETS_A_ROUND", 2_000)
    monkeypatch.setattr(likeness, "BASKETS_COMPARED", 2_000)
    lifts = np.random.default_rng(0).normal(0, 0.02, 40)
    report = {
        "recommender": lambda: abkit.evaluate(purchase_log(40, seed=3), "recency,ptop"),
        "calibration": lambda: abkit.calibrate(purchase_log(300), out=tmp_path / "shop.toml"),
        "prior": lambda: abkit.fit_prior(pd.DataFrame({"lift": lifts, "lift_se": 0.01})),
    }[kind]()
    with opened(browser, report, tmp_path) as page:
        assert page.locator("body.abkit svg").count()
        assert page.evaluate(SMALLEST_TEXT) >= 9
