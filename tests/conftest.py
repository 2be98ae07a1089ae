import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["postgres_server"]

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Each file's tests share a process, and so do all that need Spark, which is slow to start."""

    def engine_of(item):
        return item.callspec.params.get("engine") if hasattr(item, "callspec") else None

    # A pass on Spark takes far longer than one in the stand-in, so each test has one case there.
    last_case = {item.function: item for item in items if engine_of(item) == "spark"}

    def is_run(item):
        if engine_of(item) in (None, "duckdb"):
            return True
        is_spare = engine_of(item) == "spark" and not os.environ.get("ABKIT_ALL_ON_SPARK")
        return not item.get_closest_marker("one_engine") and (
            not is_spare or item is last_case[item.function]
        )

    items[:] = filter(is_run, items)
    for item in items:
        on_spark = "spark" in item.fixturenames or engine_of(item) == "spark"
        item.add_marker(pytest.mark.xdist_group("spark" if on_spark else str(item.path)))


@pytest.fixture(scope="session")
def spark():
    """A session with two executor processes, on loopback."""
    from abkit.spark.session import session

    pytest.importorskip("pyspark", reason="the spark extra is not installed")
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        pytest.skip("Spark needs Java, and there is none")
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    # Tests are too short to repay the optimising compiler, which would take a core.
    os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
    os.environ["PYTHONPATH"] = os.pathsep.join([str(ROOT), str(ROOT / "tests")])
    with session("local-cluster[2,1,1500]") as running:
        yield running


@pytest.fixture(scope="session")
def data():
    """The folder of public data, which is never part of the project."""
    folder = Path(os.environ.get("ABKIT_DATA", ROOT.parent / "shared" / "data")).resolve()
    if not folder.is_dir():
        pytest.skip(f"no public data at {folder}; set ABKIT_DATA to its folder")
    return folder


@pytest.fixture
def command(tmp_path):
    """Runs `abkit ...` as a user would, in a folder of its own."""

    def run(*arguments):
        program = [sys.executable, "-c", "from abkit.cli import main; main()"]
        words = [*program, *map(str, arguments)]
        return subprocess.run(words, cwd=tmp_path, capture_output=True, encoding="utf-8")

    return run
