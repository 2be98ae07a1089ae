import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulations import Design, SimulationError, load_scenario, run_experiment
from simulations.scenario_files import PRESETS, changed, scenario_text

TWO = [{"name": name, "department": "All", "popularity": 0.5, "price": 2} for name in "ab"]


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_is_read_back_whole_from_its_own_text(tmp_path, name):
    (tmp_path / "s.toml").write_text(scenario_text(load_scenario(name)), encoding="utf-8")
    assert load_scenario(tmp_path / "s.toml") == load_scenario(name)


@given(st.text(min_size=1, max_size=20))
def test_any_name_stays_text(name):
    categories = [TWO[0] | {"name": f"x{name}"}, TWO[1]]
    scenario = changed(load_scenario(), description=name, catalog={"categories": categories})
    assert msgspec.toml.decode(scenario_text(scenario), type=type(scenario)) == scenario


def test_a_file_changes_its_base_key_by_key(tmp_path):
    (tmp_path / "shop.toml").write_text('base = "fades"\n[widget]\nslots = 3', encoding="utf-8-sig")
    (tmp_path / "mine.toml").write_text('base = "shop.toml"\r\n[widget]\r\nattention = 0.1')
    expected = changed(load_scenario("fades"), widget={"slots": 3, "attention": 0.1})
    assert load_scenario(tmp_path / "mine.toml") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[widget]\nslot = 3", "No key `slot`"),
        ("[long_term]\nhabit = 2", "<= 1.0 - at `long_term.habit`"),
        ("[long_term]\nhabit = nan", "long_term.habit"),
        ("[visits]\nweekdays = [0,0,0,0,0,0,0]", "never opens"),
        ("[catalog]\nproducts = 5", "at least as many"),
        ("widget = 3", "widget"),
        ("format = 2", "newer abkit"),
        ('base = "s.toml"', "at most 10 deep"),
        ('base = "fade"', "one of: broken"),
        ("[widget", "not TOML"),
        pytest.param("#" * 5_000_001, "over the 5,000,000 bytes", id="huge"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(SimulationError, match=message):
        load_scenario(tmp_path / "s.toml")


def test_a_quiet_shop_with_fewer_categories_than_slots_runs():
    tiny = changed(
        load_scenario(), visits={"rates": [0.002]}, catalog={"categories": TWO, "products": 2}
    )
    results, _ = run_experiment(Design.of(["oracle", "ptop"], customers=20, scenario=tiny))
    assert len(results) == 20
    assert (results["impressions"] <= results["orders"]).all()


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"visits": {"rates": [0.001], "season": 4, "peak_day": 60}}, "Under 1 customer in 200"),
        ({"catalog": {"categories": [c | {"price": 1e9, "quantity": 99} for c in TWO]}}, "costs"),
    ],
)
def test_a_shop_that_cannot_be_run_is_refused(tables, message):
    scenario = changed(load_scenario(), **tables)
    with pytest.raises(SimulationError, match=message):
        run_experiment(Design.of(["ptop", "none"], customers=10, scenario=scenario))
