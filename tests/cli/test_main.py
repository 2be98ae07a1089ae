"""What all commands share."""

import pytest
from experiments import shoppers
from typer.testing import CliRunner

from abkit.cli import make_app
from abkit.version import VERSION


def test_the_version_and_whole_summaries():
    assert CliRunner().invoke(make_app(), ["--version"]).stdout == f"abkit {VERSION}\n"
    listed = CliRunner().invoke(make_app(), ["-h"]).stdout.partition("Commands:")[2]
    assert "give a verdict." in " ".join(listed.split())
    assert "..." not in listed


@pytest.mark.parametrize("name", ["analyze", "readout"])
def test_ctrl_c_during_a_write_leaves_the_earlier_file(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shoppers(200).to_parquet("data.parquet")
    (tmp_path / "out.md").write_text("earlier")

    def interrupted(path, text, **_):
        path.write_bytes(text[:10].encode())
        raise KeyboardInterrupt

    monkeypatch.setattr(type(tmp_path), "write_text", interrupted)
    run = CliRunner().invoke(make_app([name]), [name, "data.parquet", "--out", "out.md"])
    assert (run.exit_code, run.output.strip()) == (130, "")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data.parquet", "out.md"]
    assert (tmp_path / "out.md").read_text() == "earlier"
