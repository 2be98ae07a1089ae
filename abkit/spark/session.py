"""The Spark session to work in, and what its failures mean to a user."""

import os
import re
import shutil
import socket
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from abkit.errors import InputError, unknown

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

ENGINES = ("duckdb", "spark")
SCALA_VERSION, CONNECT_SECONDS = "2.13", 10
LOST = "the connection to Spark was lost"
_REFUSAL = re.compile(r"^abkit\.[\w.]+\.(?:InputError|TooManyLabels): (.*)$", re.MULTILINE)
_CAUSE = re.compile(r"^(?:Caused by: |: )?(?:[\w$]+\.)*\w*(?:Error|Exception): (.+)$", re.MULTILINE)


def is_spark_frame(data: object) -> bool:
    sql = sys.modules.get("pyspark.sql")
    return sql is not None and isinstance(data, sql.DataFrame)


def on_spark(engine: str | None, master: str | None, *frames: object) -> bool:
    """Whether the options, or a Spark frame among `frames`, ask for Spark."""
    if engine not in (None, *ENGINES):
        raise unknown("engine", str(engine), ENGINES)
    chosen = engine == "spark" or (engine is None and any(map(is_spark_frame, frames)))
    if master and not chosen:
        raise InputError("--master names a Spark cluster. Add --engine spark, or leave it out.")
    return chosen


@contextmanager
def session(master: str | None = None) -> Iterator["SparkSession"]:
    """The caller's session if there is one, or else one that lasts for the block."""
    if not find_spec("pyspark"):
        raise InputError('Spark needs an extra. In abkit\'s folder, run: pip install ".[spark]"')
    with warnings.catch_warnings():
        # abkit passes Arrow to Spark, never pandas.
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
        from py4j.protocol import Py4JError
        from pyspark.errors import PySparkException

        theirs = spark = _running(master)
        try:
            spark = theirs or _start(master)
            yield spark
        except (Py4JError, PySparkException, ConnectionError) as error:
            raise _explained(error) from error
        finally:
            if spark and not theirs:
                with suppress(Py4JError, ConnectionError):
                    spark.stop()


def _running(master: str | None) -> "SparkSession | None":
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql import SparkSession

    try:
        spark = SparkSession.active()
    except PySparkRuntimeError:
        return None
    if not isinstance(spark, SparkSession):
        raise InputError("abkit cannot work through Spark Connect. Use a classic Spark session.")
    if master and master != spark.sparkContext.master:
        raise InputError(
            f"A Spark session on {spark.sparkContext.master} is running, so {master} cannot be "
            "used. Stop that session, or leave the master out."
        )
    return spark


def _start(master: str | None) -> "SparkSession":
    import pyspark

    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise InputError("Spark needs Java 17 or later. Install it, or set JAVA_HOME.")
    if master and master.startswith("spark://"):
        _require_listener(master)
    if master is None or master.startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)  # the one that has abkit
    if master and master.startswith("local-cluster"):
        os.environ.setdefault("SPARK_HOME", str(Path(pyspark.__file__).parent))
        os.environ.setdefault("SPARK_SCALA_VERSION", SCALA_VERSION)
    settings: dict[str, Any] = {
        "spark.app.name": "abkit",
        "spark.log.level": "OFF",  # a failure comes back as an error, with its cause
        "spark.ui.enabled": False,  # it would serve every interface, unasked
        "spark.ui.showConsoleProgress": False,
        "spark.sql.session.timeZone": "UTC",
    }
    builder = pyspark.sql.SparkSession.builder.config(map=settings)
    return (builder.master(master) if master else builder).getOrCreate()


def _require_listener(master: str) -> None:
    """Spark itself tries for a minute, and then does not say why it gave up."""
    cause: object = None
    for address in master.removeprefix("spark://").split(","):
        try:
            place = urlsplit(f"//{address}")
            if not (place.hostname and place.port):
                raise ValueError("it needs a host and a port, as in spark://HOST:7077")
            socket.create_connection((place.hostname, place.port), CONNECT_SECONDS).close()
            return
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
    raise InputError(f"No Spark master answers at {master}: {cause}. Check it and --master.")


def _explained(error: Exception) -> InputError:
    try:
        text = LOST if isinstance(error, ConnectionError) else str(error)
    except Exception:  # Py4J asks the JVM for the text, and the JVM may be what was lost
        text = LOST
    if refusal := _REFUSAL.search(text):
        return InputError(refusal[1])
    if "No module named 'abkit'" in text:
        return InputError(
            "Spark's executors do not have abkit. Install it there, and name that Python in "
            "PYSPARK_PYTHON."
        )
    if "JAVA_GATEWAY_EXITED" in text:
        return InputError(
            "Spark did not start. Check that JAVA_HOME, or else `java`, is Java 17 or later, and "
            "that --master is such as local[*], yarn or spark://HOST:7077."
        )
    causes = _CAUSE.findall(text) or [text.strip().partition("\n")[0]]
    return InputError(
        f"Spark could not finish: {causes[-1][:400].rstrip('.')}. Nothing was written. "
        "Check the cluster and the data, and run it again."
    )
