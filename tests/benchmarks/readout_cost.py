"""The size of a readout, and the time that it adds to `abkit analyze`.

python tests/benchmarks/readout_cost.py [REPEATS]
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

UNITS = 20_000
CASES = {
    "2 arms, 5 metrics, a segment, 14 days, a prior": (2, 5, ["--time", "day", "--prior", "asos"]),
    "5 arms, 40 metrics, a segment": (5, 40, []),
}


def experiment(arms, metrics):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.gamma(2, 1, (UNITS, metrics))).add_prefix("metric_")
    return frame.assign(
        arm=random.choice(["control", *"abcd"][:arms], UNITS),
        pre_metric_0=frame.metric_0 + random.normal(size=UNITS),
        country=random.choice(["DE", "FR", "US"], UNITS),
        day=random.integers(0, 14, UNITS),
    )


def seconds(words, folder):
    start = time.perf_counter()
    program = [sys.executable, "-c", "from abkit.cli import main; main()"]
    subprocess.run([*program, *words], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def main(repeats):
    for name, (arms, metrics, flags) in CASES.items():
        with TemporaryDirectory() as folder:
            experiment(arms, metrics).to_parquet(Path(folder, "data.parquet"))
            words = ["analyze", "data.parquet", "--primary", "metric_0", "--segment", "country"]
            words += [*flags, *(f"--metric=metric_{at}" for at in range(metrics)), "--out"]
            runs = [
                [seconds([*words, out], folder) for out in ("out.json", "out.html")]
                for _ in range(repeats)
            ]
            plain, page = map(statistics.median, zip(*runs, strict=True))
            size = Path(folder, "out.html").stat().st_size / 1000
            print(
                f"{name}: {size:.0f} kB; {plain:.2f} s as JSON; the page adds {page - plain:.2f} s"
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5)
