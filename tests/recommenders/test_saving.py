import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from recommenders import Recommender, load, make_policy, save, saving

BARE_HOST = """
import sys
absent = "abkit simulations duckdb implicit lightgbm matplotlib msgspec rich sklearn"
absent += " threadpoolctl typer umap"
sys.modules.update(dict.fromkeys(absent.split()))
import recommenders, recommenders.evaluation.tables
assert "torch" not in sys.modules
import recommenders.benchmark, recommenders.mars.analysis
"""


@pytest.fixture
def folder(log, tmp_path):
    save(Recommender(make_policy("ptop")).fit(log), tmp_path)
    return tmp_path


def test_a_loaded_model_serves_the_same_from_json_and_safetensors_alone(fit, log, tmp_path):
    items = sorted(set(log["item_id"]))
    log = log.assign(price=1.5)
    recommender = fit(log, categories={item: number // 2 for number, item in enumerate(items)})
    save(recommender, tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"model.json", "model.safetensors"}
    some = log[log["item_id"] > "C"]  # on its own, this would number the items differently
    assert_frame_equal(
        load(tmp_path).recommend(some), recommender.recommend(some), check_exact=True
    )


def test_ids_match_whether_a_log_holds_them_as_numbers_or_text(tmp_path):
    log = pd.DataFrame({"customer_id": [1, 1, 2], "item_id": [7, 8, 8], "time": [1, 2, 2]})
    save(Recommender(make_policy("ptop")).fit(log), tmp_path)
    served = load(tmp_path).recommend(log.assign(item_id=["7", "007", "8"]), k=1)
    assert served["item_id"].tolist() == [7, 8]
    assert served.attrs["left_out"] == {"unknown item": 1}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": saving.FORMAT + 1}, "Upgrade"),
        ({"kind": "other"}, "not a saved model"),
        ({"weights_sha256": ""}, "not the file"),
        ({"model": "os:system"}, "no model"),
        ({"settings": {"colour": 1}}, "no setting"),
    ],
)
def test_a_changed_description_is_refused(folder, change, message):
    path = folder / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ValueError, match=message):
        load(folder)


def test_bestsellers_saved_without_a_window_still_count_every_day(log, tmp_path):
    save(Recommender(make_policy("bestsellers", settings={"days": 0})).fit(log), tmp_path)
    path, no_settings = tmp_path / "model.json", {"settings": {}, "settings_before_tuning": {}}
    path.write_text(json.dumps(json.loads(path.read_text()) | no_settings))
    assert load(tmp_path).policy.config.days == saving.untrained(tmp_path, 0).config.days == 0


def test_only_an_earlier_model_is_written_over(folder):
    recommender = load(folder)
    save(recommender, folder)
    (folder / "model.json").write_text('{"mine": true}')
    with pytest.raises(ValueError, match="new or empty folder"):
        save(recommender, folder)
    assert (folder / "model.json").read_text() == '{"mine": true}'


@pytest.mark.parametrize(("step", "kept"), [("write_text", "ptop"), ("replace", "bestsellers")])
def test_ctrl_c_leaves_the_old_model_or_the_new_one(folder, log, monkeypatch, step, kept):
    new, usual = Recommender(make_policy("bestsellers")).fit(log), getattr(Path, step)

    def interrupted(*arguments):
        monkeypatch.undo()
        usual(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, step, interrupted)
    with pytest.raises(KeyboardInterrupt):
        save(new, folder)
    assert load(folder).policy.name == kept
    assert len(list(folder.iterdir())) == 2


def test_the_package_needs_no_library_of_abkits_and_no_torch_until_trex():
    run = subprocess.run([sys.executable, "-c", BARE_HOST], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
