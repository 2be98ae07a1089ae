from hashlib import sha256

import pandas as pd
import pytest
from scipy import stats

import abkit

IDS = range(20_000)


def test_layers_share_no_id_and_the_holdout_is_in_no_experiment():
    common = {"layer": "checkout", "holdout": 0.1}
    first = abkit.assign(IDS, salt="checkout", slots="0-30", split="1,2", **common)["arm"]
    second = abkit.assign(IDS, salt="b", slots=(30, 100), **common)["arm"]
    assert ((first == "holdout") == (second == "holdout")).all()
    assert (first.isin(["control", "treatment"]) == (second == "not_in_experiment")).all()
    expected = [20_000 * share for share in (0.09, 0.18, 0.1, 0.63)]
    assert stats.chisquare(first.value_counts(sort=False), expected).pvalue > 0.001


def test_widening_the_slots_moves_nobody_between_arms():
    narrow, wide = (
        abkit.assign(IDS, salt="a", layer="x", slots=s)["arm"] for s in ("0-10", "0-60")
    )
    was_in = narrow != "not_in_experiment"
    assert narrow[was_in].equals(wide[was_in])


def test_the_command_hashes_ids_as_they_are_written(command, tmp_path):
    (tmp_path / "ids.csv").write_text("User ID;name\n007;a\n7;b\n;c\n007;d\n=1+1;e\nTotal;\n")
    run = command("assign", "ids.csv", "--salt", "test", "--arms", "old,new", "--out", "arms.csv")
    assert "had no id: 1" in run.stderr
    assert "repeated an id: 1" in run.stderr
    arms = [
        ["old", "new"][sha256(f"test:{i}".encode()).digest()[0] >> 7] for i in ("007", 7, "=1+1")
    ]
    written = pd.read_csv(tmp_path / "arms.csv", dtype=str).to_dict("list")
    assert written == {"User ID": ["007", "7", "'=1+1"], "arm": arms}
    assert command("assign", "ids.csv", "--salt", "a", "--out", "ids.csv").returncode == 2


def test_a_number_has_one_arm_however_it_is_stored():
    kinds = ([1, 2, 3, 10**15], [1.0, 2.0, None, 3.0, 1e15], ["1", "2", "3", str(10**15)])
    arms = [abkit.assign(ids, salt="a", arms=list("abcdefgh"))["arm"].tolist() for ids in kinds]
    assert arms[0] == arms[1] == arms[2]
    assert abkit.assign([2**53 + 1, None], salt=5)["id"].tolist() == [2**53 + 1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"arms": "a"}, "two or more"),
        ({"arms": "a,A"}, "differ"),
        ({"arms": "a,holdout", "holdout": 0.1}, "differ"),
        ({"holdout": 5}, "such as 0.05"),
        ({"layer": "x"}, "go together"),
        ({"layer": "x", "slots": "50-150"}, "within 0 to 100"),
        ({"arms": "a,NA"}, "read as empty"),
        ({"ids": pd.DataFrame({"id": [2.0**53]})}, "rounded"),
        ({"ids": ["1.23457E+15"]}, "rounded"),
        ({"salt": " "}, "empty"),
        ({"split": "1,2,3"}, "each arm one share"),
        ({"ids": pd.DataFrame({"1001": [1002]})}, "put a header"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(abkit.InputError, match=message):
        abkit.assign(**{"ids": [1, 2], "salt": "a"} | change)
