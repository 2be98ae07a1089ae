"""Saved results, the index, and provenance."""

import hashlib
import io
import json
import re
import shutil
import subprocess
import tomllib
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pytest
from experiments import shoppers
from hypothesis import given
from hypothesis import strategies as st

import abkit
from abkit import InputError, digits, provenance
from abkit.readout.origin import shell_line
from abkit.version import VERSION


def test_saved_results_give_the_page_without_the_data(run, whole, tmp_path):
    whole.save(both := tmp_path / "whole.json")
    assert abkit.make_readout(both).render("html") == whole.render("html")
    abkit.analyze(run.results).save(analysis := tmp_path / "analysis.json")
    whole.long_term.save(later := tmp_path / "later.json")
    joined = abkit.make_readout([later, analysis])
    assert (joined.effects, joined.long_term) == (whole.effects, whole.long_term)
    assert list(abkit.make_readout(tmp_path).results) == ["analysis", "whole"]
    abkit.analyze(run.results, where="channel = 'app'").save(analysis)
    with pytest.raises(InputError, match="one experiment"):
        abkit.make_readout([analysis, later])


def test_every_format_has_the_long_term_and_the_truth(whole):
    total, sales = whole.long_term.trends[0].cumulative[-1], whole.effect("sales")
    shown = [digits.span(total.band), digits.percent(sales.truth.lift, sales.corrected.lift_ci)]
    for text in (*map(whole.render, ["table", "markdown", "html"]), whole._repr_html_()):
        assert all(each in text for each in shown)
    assert max(map(len, repr(whole).splitlines())) <= 80
    table = pd.read_csv(io.StringIO(whole.render("csv")))
    assert table.true_effect[0] == pytest.approx(sales.truth.effect)
    last = table[(table.slice == "long_term_cumulative") & (table.level == total.period)]
    assert last.estimate.item() == pytest.approx(total.estimate)


def test_a_result_from_before_provenance_still_renders(tmp_path):
    saved = json.loads(abkit.analyze(shoppers(effect=5), metrics="sales").render("json"))
    del saved["provenance"], saved["metrics"][0]["adds_up"], saved["effects"][0]["truth"]
    (path := tmp_path / "old.json").write_text(json.dumps(saved), "utf-16")
    page = abkit.make_readout(path).render("html")
    assert "Ship: new" in page
    assert "saved without its fingerprint" in page


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[:500], "not a whole result"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "newer abkit"),
        (lambda text: text.replace('"name": "sales"', '"name": "other"'), "do not match"),
    ],
)
def test_a_damaged_result_is_refused(tmp_path, change, cause):
    text = abkit.analyze(shoppers(), metrics="sales").render("json")
    (path := tmp_path / "result.json").write_text(change(text))
    with pytest.raises(InputError, match=cause):
        abkit.make_readout(path)


def test_a_folder_becomes_an_index_with_a_page_for_each(tmp_path):
    win = abkit.analyze(shoppers(effect=5), metrics="sales")
    win.save(tmp_path / "saved" / "a b.json")
    broken = abkit.analyze(shoppers(3000, effect=9, shares=[0.7, 0.3]), metrics="sales")
    broken.save(tmp_path / "saved" / "a#b.json")
    (tmp_path / "saved" / "other.json").write_text("{}")
    index = abkit.make_readout(tmp_path / "saved")
    rows = [(row["verdict"], row["lift"]) for row in index.records()]
    assert rows == [("ship", win.effects[0].adjusted.lift), ("invalid", None)]
    assert "other.json" in index.render()
    index.save(tmp_path / "index.html")
    links = re.findall('<a href="(.*?)"', (tmp_path / "index.html").read_text("utf-8"))
    pages = [tmp_path / unquote(link) for link in links]
    assert [page.read_text("utf-8") for page in pages] == [r.render("html") for r in (win, broken)]
    pages[0].write_text("mine")
    with pytest.raises(InputError, match="did not write it"):
        index.save(tmp_path / "index.html")
    with pytest.raises(InputError, match="cannot apply"):
        abkit.make_readout(tmp_path / "saved", alpha=0.1)


def test_the_index_says_why_a_rise_is_not_shipped():
    frame = shoppers(effect=5).assign(wait=lambda each: each.sales)
    slower = abkit.analyze(frame, primary="wait", lower_is_better="wait")
    guarded = abkit.analyze(frame, primary="sales", guardrails="wait", lower_is_better="wait")
    for format in ("html", "markdown"):
        page = abkit.make_readout([slower, guarded]).render(format).replace("\\", "")
        assert page.count("wait (lower is better)") == page.count("ship (guardrail worse)") == 1


def test_a_fingerprint_is_whole_for_a_small_file_and_sampled_for_a_large_one(tmp_path):
    (path := tmp_path / "data").write_bytes(b"small")
    small = provenance.fingerprinted("data", [path])
    assert hashlib.sha256(b"small").hexdigest().startswith(small.fingerprint)
    assert not small.sampled
    prints = []
    for content in (b"a" * 5_000_000, b"a" * 4_999_999 + b"b", b"a" * 5_000_001):
        path.write_bytes(content)
        prints.append(provenance.fingerprinted("data", [path]))
    assert len({each.fingerprint for each in prints if each.sampled}) == 3


@pytest.mark.skipif(not shutil.which("bash"), reason="no bash to read the command back")
@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), min_size=1))
def test_a_shell_reads_back_the_commands_words(words):
    line = "printf '%s\\0' " + shell_line(words)
    printed = subprocess.run(["bash", "-c", line], capture_output=True).stdout
    assert printed.decode().split("\0")[:-1] == words


def test_a_command_holds_no_password_and_no_frame():
    source = "postgresql://ann:s3cr@t@db/shop?password=hunter2"
    assert not re.search("s3cr|hunter2", " ".join(provenance.command_words("analyze", source, {})))
    assert abkit.analyze(shoppers(), metrics="sales").provenance.command is None


def test_a_page_holds_no_unit(run, whole):
    sales = pd.read_parquet(run.results).sales
    assert len(whole.render("html")) < 200_000
    assert not any(f": {value}," in whole.render("json") for value in sales[sales > 0][:20])


def test_the_version_is_the_packages():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    assert "version" not in project["project"]
    source = Path(__file__).parents[2] / project["tool"]["hatch"]["version"]["path"]
    assert f'VERSION = "{VERSION}"' in source.read_text("utf-8")
