"""The manual's examples work as they stand, and it names every setting."""

import re
from pathlib import Path

import pytest

from recommenders import POLICY_NAMES
from recommenders.registry import setting_names

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = "".join(
    (DOCS / page).read_text("utf-8") for page in ("recommenders.md", "trex.md", "mars.md")
)


@pytest.mark.parametrize("code", re.findall("```python\n(.*?)```", MANUAL, re.DOTALL), ids=len)
def test_an_example_gives_recommendations(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code, names := {})
    assert names["recs"]["rank"].max() == 5


def test_every_setting_is_documented():
    names = [setting for model in POLICY_NAMES for setting in setting_names(model)]
    assert [name for name in names if f"`{name}`" not in MANUAL] == []
