"""Times `impact` and `long-term` beside EconML and DoubleML. Imports and drawing are not timed.

python tests/benchmarks/causal_speed.py econml   # 20,000 x 20, with the error of each
python tests/benchmarks/causal_speed.py weeks    # 12 weekly outcomes
python tests/benchmarks/causal_speed.py million  # 1M x 30, as whole commands
python tests/benchmarks/causal_speed.py traps    # what EconML's own estimators would give
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from analysis_speed import file_of, race, run

sys.path.insert(0, str(Path(__file__).parents[1]))


def confounded(seed, units, count=20, binary=False):
    import causal_worlds

    frame = causal_worlds.confounded(seed, units, count, binary).drop(columns="effect")
    return frame.rename(columns=lambda name: name.replace("x", "pre_x"))


def weekly(seed, units, count=20):
    import causal_worlds

    return causal_worlds.weekly(seed, units, (1.0,) * 12, staggered=False, count=count)[0]


def ours_impact(frame):
    import abkit

    return abkit.impact(frame, treatment="action", outcome="outcome").effects[0].estimate - 1


def econml_impact(frame, boosted=False):
    from econml.dml import LinearDML
    from lightgbm import LGBMRegressor

    models = dict.fromkeys(["model_y", "model_t"], LGBMRegressor(verbose=-1)) if boosted else {}
    model = LinearDML(**models, random_state=0)
    return model.fit(frame.outcome, frame.action, W=frame.filter(like="pre_")).ate() - 1


def ours_weeks(frame):
    import abkit

    return statistics.mean(week.se for week in abkit.long_term(frame).trends[0].weekly)


def doubleml_weeks(frame):
    """With abkit's learner, the same 5 folds and cores, and no propensity to fit."""
    import doubleml
    import numpy as np
    from joblib import parallel_config
    from sklearn.dummy import DummyClassifier

    from abkit.causal.dynamic import Regressor

    covariates, treated = frame.filter(like="pre_").to_numpy(), 1.0 * (frame.arm == "new")
    errors = []
    with parallel_config("threading"):
        for week in frame.filter(like="sales_w"):
            np.random.seed(0)
            data = doubleml.DoubleMLData.from_arrays(covariates, frame[week], treated)
            model = doubleml.DoubleMLIRM(data, Regressor(fewest_trees=0), DummyClassifier())
            errors.append(model.fit(n_jobs_cv=2).se[0])
    return statistics.mean(errors)


JOBS = {
    "abkit impact": (confounded, ours_impact),
    "EconML, defaults": (confounded, econml_impact),
    "EconML, LightGBM": (confounded, lambda frame: econml_impact(frame, boosted=True)),
    "abkit long-term": (weekly, ours_weeks),
    "DoubleML, the same learner": (weekly, doubleml_weeks),
}


def job(name, seed, units):
    import doubleml  # noqa: F401
    import econml.dml  # noqa: F401
    import lightgbm  # noqa: F401

    import abkit.causal.api  # noqa: F401

    draw, work = JOBS[name]
    frame = draw(seed, units)
    start, cpu = time.perf_counter(), time.process_time()
    value = work(frame)
    print(time.perf_counter() - start, time.process_time() - cpu, value)


def beside(names, what, options):
    """Interleaved, each round on fresh units."""
    runs = {name: [] for name in names}
    for seed in range(options.repeats):
        for name in names:
            words = [__file__, "job", "--job", name, f"--seed={seed}", f"--units={options.units}"]
            _, megabytes, output = run([sys.executable, *words])
            runs[name].append([megabytes, *map(float, output.split()[-3:])])
    for name, rows in runs.items():
        megabytes, seconds, cpu, values = zip(*rows, strict=True)
        rms = statistics.mean(value**2 for value in values) ** 0.5
        print(
            f"{name:<30}{statistics.median(seconds):8.2f} s{statistics.median(cpu):8.2f} s of CPU"
            f"{max(megabytes):7.0f} MB   {what} {rms:.4f}"
        )


def table(make, *arguments):
    import pyarrow as pa

    yield pa.Table.from_pandas(make(*arguments))


def million(options):
    abkit, units = Path(sys.executable).with_name("abkit"), 50 * options.units
    with tempfile.TemporaryDirectory() as scratch:
        commands = {}
        for name, binary in ("two values", True), ("an amount", False):
            path = file_of(
                Path(scratch, f"{binary}.parquet"), table, confounded, 0, units, 30, binary
            )
            roles = ["--treatment", "action", "--outcome", "outcome"]
            commands[f"impact, {name}, {units:,} x 30"] = [abkit, "impact", path, *roles]
        path = file_of(Path(scratch, "weeks.parquet"), table, weekly, 0, units, 30)
        commands[f"long-term, 12 weeks, {units:,} x 30"] = [abkit, "long-term", path]
        race(commands, options.repeats)


def traps(options):
    import pandas as pd
    from econml.dml import LinearDML
    from sklearn.linear_model import LinearRegression

    import abkit

    folder = Path(os.environ.get("ABKIT_DATA", Path(__file__).parents[3] / "shared" / "data"))
    frame = pd.read_csv(folder / "experiments" / "bruhn2016.csv").assign(one=1.0)
    roles = {"treatment": "treatment", "outcome": "outcome.test.score", "cluster": "school"}
    print(f"Clustered standard error: abkit {abkit.impact(frame, **roles).effects[0].se:.3f}")
    model = LinearDML(model_y=LinearRegression(), model_t=LinearRegression(), random_state=0)
    model.fit(frame[roles["outcome"]], frame.treatment, W=frame[["one"]], groups=frame.school)
    print(f"EconML with groups=: {model.effect_inference().stderr.item():.3f}")


if __name__ == "__main__":
    studies = {
        "econml": lambda options: beside([*JOBS][:3], "root mean squared error", options),
        "weeks": lambda options: beside([*JOBS][3:], "standard error", options),
        "million": million,
        "traps": traps,
        "job": lambda options: job(options.job, options.seed, options.units),
    }
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("study", choices=studies)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--units", type=int, default=20_000, help="million takes 50 times this")
    parser.add_argument("--job", choices=JOBS, help=argparse.SUPPRESS)
    parser.add_argument("--seed", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    studies[options.study](options)
