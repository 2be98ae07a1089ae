"""One tool's analysis on two Spark executors, several times in one session. See spark_speed.py."""

import json
import os
import re
import resource
import sys
import tempfile
import time
from pathlib import Path

import pyspark

METRICS = 10


def with_abkit(spark, frame, path, route, is_log):
    import abkit

    options = (
        {"metrics": ["revenue", "clicks/views"], "time": ""} if is_log else {"adjust": "cuped"}
    )
    result = abkit.analyze(path if route == "path" else frame, engine="spark", **options)
    return result.effects[0].adjusted.estimate


def with_tea_tasting(spark, frame, path, route, is_log):
    import ibis
    import tea_tasting as tt

    frame.createOrReplaceTempView("rows")
    rows = ibis.pyspark.connect(spark).table("rows")
    metrics = {f"m{n}": tt.Mean(f"m{n}", f"pre_m{n}") for n in range(METRICS)}
    if is_log:
        sums = {name: rows[name].sum() for name in ("revenue", "clicks", "views")}
        rows = rows.group_by("user_id", "arm").aggregate(**sums)
        metrics = {"revenue": tt.Mean("revenue"), "rate": tt.RatioOfMeans("clicks", "views")}
    experiment = tt.Experiment({**metrics, "ratio": tt.SampleRatio()}, variant="arm")
    return experiment.analyze(rows, "control")[next(iter(metrics))].effect_size


def work_done(folder):
    """Jobs, and megabytes that tasks wrote to and read from shuffles, by Spark's event log."""
    events = [json.loads(line) for line in next(Path(folder).iterdir()).open()]
    tasks = [each["Task Metrics"] for each in events if "Task Metrics" in each]
    read = (task["Shuffle Read Metrics"] for task in tasks)
    return {
        "jobs": sum(each["Event"] == "SparkListenerJobStart" for each in events),
        "written": sum(t["Shuffle Write Metrics"]["Shuffle Bytes Written"] for t in tasks) / 1e6,
        "read": sum(each["Remote Bytes Read"] + each["Local Bytes Read"] for each in read) / 1e6,
        "returned": sum(task["Result Size"] for task in tasks) / 1e6,
    }


def main(tool, route, path, calls):
    os.environ.update(
        SPARK_HOME=str(Path(pyspark.__file__).parent),
        SPARK_SCALA_VERSION="2.13",
        SPARK_LOCAL_IP="127.0.0.1",
        PYSPARK_PYTHON=sys.executable,
    )
    with tempfile.TemporaryDirectory() as log:
        settings = {
            "spark.log.level": "ERROR",
            "spark.ui.enabled": False,
            "spark.ui.showConsoleProgress": False,
            "spark.eventLog.enabled": True,
            "spark.eventLog.compress": False,
            "spark.eventLog.rolling.enabled": False,
            "spark.eventLog.dir": log,
        }
        builder = pyspark.sql.SparkSession.builder.master("local-cluster[2,1,1500]")
        spark = builder.config(map=settings).getOrCreate()
        # Neither tool is charged for the executors' start.
        while len(spark.sparkContext._jsc.sc().statusTracker().getExecutorInfos()) < 3:
            time.sleep(0.1)
        analyse, seconds = {"abkit": with_abkit, "tea-tasting": with_tea_tasting}[tool], []
        for _ in range(int(calls)):
            start = time.perf_counter()
            frame = None if route == "path" else spark.read.parquet(path)
            frame = frame.where("arm <> 'neither'") if route == "query" else frame
            effect = analyse(spark, frame, path, route, "events" in Path(path).name)
            seconds.append(time.perf_counter() - start)
        status = Path(f"/proc/{spark._jvm.ProcessHandle.current().pid()}/status").read_text()
        spark.stop()
        found = {name: value / int(calls) for name, value in work_done(log).items()}
    found["jvm"] = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024
    found["python"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps(found | {"seconds": seconds, "effect": effect, "spark": pyspark.__version__}))


if __name__ == "__main__":
    main(*sys.argv[1:])
