"""Running a job so that Ctrl-C cancels it cleanly, on executors that have this abkit."""

import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar
from uuid import uuid4

from pyspark import InheritableThread
from pyspark.sql import SparkSession

from abkit.errors import InputError
from abkit.version import VERSION

Made = TypeVar("Made")

POLL_SECONDS, MOST_POLLS_TO_STOP = 0.25, 20


def run_job(
    spark: SparkSession, action: Callable[[], Made], meanwhile: Callable[[], object] = int
) -> Made:
    """On another thread, since Ctrl-C within a call to Java garbles the connection."""
    context, tag, job = spark.sparkContext, f"abkit-{uuid4()}", Future[Made]()

    def run() -> None:
        try:
            context.addJobTag(tag)
            job.set_result(action())
        except Exception as error:
            job.set_exception(error)

    InheritableThread(run, session=spark, daemon=True).start()
    try:
        while not wait([job], POLL_SECONDS).done:
            meanwhile()
    except BaseException:
        while not job.done():  # the job may not have begun when it is first cancelled
            context.cancelJobsWithTag(tag)
            wait([job], POLL_SECONDS)
        _let_tasks_end(spark)
        raise
    return job.result()


def require_version(drivers: str) -> None:
    """For a task to call. Pickles name abkit's functions, and do not carry them."""
    if drivers != VERSION:
        raise InputError(f"Spark's executors have abkit {VERSION}. Install {drivers} there too.")


def _let_tasks_end(spark: SparkSession) -> None:
    """A session that is stopped while cancelled tasks still report prints Java's tracebacks."""
    for _ in range(MOST_POLLS_TO_STOP):
        executors = spark.sparkContext._jsc.sc().statusTracker().getExecutorInfos()
        if not any(executor.numRunningTasks() for executor in executors):
            return
        time.sleep(POLL_SECONDS)
