"""What holds for every command."""

import json
import signal
import subprocess
import sys

import pytest
from experiments import shoppers
from typer.testing import CliRunner

from abkit import InputError
from abkit.cli import make_app
from abkit.cli.guards import refuse_stray_passwords

URL, PAIRS = "postgresql://me:hunter@127.0.0.1:1/shop", "host=127.0.0.1 port=1 password=hunter"
KILLED = """
import os, signal, sys, time, abkit.cli, abkit.files, pathlib
def write():
    with abkit.files.atomic(pathlib.Path("out.csv")) as partial:
        partial.touch()
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(30)
signal.signal(signal.SIGINT, signal.{})
abkit.cli.make_app = lambda commands: write
abkit.cli.main()
"""


@pytest.mark.parametrize("address", [URL, PAIRS, URL.replace("postgresql", "mysql")])
def test_an_address_in_the_wrong_place_is_refused_without_its_password(address):
    app = make_app(["analyze", "readout"])
    for words in (
        [address],
        ["recommend", address],
        ["simulate", "--scenario", address],
        ["analyze", "a.csv", "--out", address],
        ["readout", f"--alpha={address}"],
    ):
        with pytest.raises(InputError, match="cannot stand there") as caught:
            refuse_stray_passwords(app, words)
        assert "hunter" not in str(caught.value)
    refuse_stray_passwords(app, ["analyze", "--strict", address, "--where", "token = 5"])
    refuse_stray_passwords(app, ["readout", "--table", "orders", address])


def test_the_program_guards_passwords(command):
    done = command("browse", URL)
    assert done.returncode == 2
    assert "postgresql://me@127.0.0.1:1/shop cannot stand there" in done.stderr


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="Windows cannot catch a kill")
@pytest.mark.parametrize("ctrl_c", ["default_int_handler", "SIG_IGN"])
def test_a_killed_job_leaves_no_partial_file(ctrl_c, tmp_path):
    program = [sys.executable, "-c", KILLED.format(ctrl_c)]
    done = subprocess.run(program, cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr, [*tmp_path.iterdir()]) == (130, b"", [])


def test_fractions_may_be_percentages(tmp_path):
    shoppers(200).to_parquet(path := tmp_path / "orders.parquet")

    def run(margin, lift, alpha):
        words = ["analyze", str(path), "--primary=sales", "--guardrail=clicks", "--format=json"]
        flags = ["--sequential", "--margin", margin, "--planned-lift", lift, "--alpha", alpha]
        return CliRunner().invoke(make_app(["analyze"]), [*words, *flags])

    assert json.loads(run("1.1%", "2%", "10 %").stdout) == json.loads(
        run("0.011", "0.02", "0.1").stdout
    )
    assert "'--margin': write a fraction, as 0.02 or 2%" in run("two", "2%", "5%").stderr


@pytest.mark.parametrize("words", [["analyze"], ["power"], ["prior", "fit"], ["recommend"]])
def test_help_shows_no_python_types_for_arguments(words):
    text = CliRunner().invoke(make_app(words[:1]), [*words, "--help"]).stdout
    usage = text.partition("Options:")[0]
    assert "Arguments:" in usage
    assert not {"<", "{"} & set(usage)
