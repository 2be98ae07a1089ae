"""Times `abkit prior fit` and `apply` on 5,000 experiments, as whole processes.

python tests/benchmarks/prior_speed.py

No peer learns a prior, so beside them stands a plain SciPy fit of one Student-t.
"""

import argparse
import tempfile
from pathlib import Path

from analysis_speed import ABKIT, compile_product, file_of, python_words, race

PLAIN = """
import sys, pandas
from prior_corpora import PlainStudent, arrays
PlainStudent(*arrays(pandas.read_csv(sys.argv[1])), centred=False)
"""


def corpus(size, metrics=1):
    import numpy as np
    import pyarrow as pa

    random = np.random.default_rng(0)
    se = 0.01 * random.lognormal(0, 0.5, size)
    lift = random.normal(0.005 * random.standard_t(2, size), se)
    experiment, metric = np.divmod(np.arange(size), metrics)
    names = [f"m{number}" for number in metric]
    yield pa.table({"experiment": experiment, "metric": names, "lift": lift, "lift_se": se})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--experiments", type=int, default=5000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    compile_product()
    with tempfile.TemporaryDirectory() as scratch:
        past = file_of(Path(scratch, "past.csv"), corpus, options.experiments)
        few = file_of(Path(scratch, "few.csv"), corpus, 15)
        prior, program = Path(scratch, "prior.json"), [ABKIT[0], "prior"]
        commands = {
            "abkit prior fit": [*program, "fit", past, "--out", prior],
            "abkit prior apply": [*program, "apply", prior, past, "--format", "csv"],
            "one Student-t by SciPy": [*python_words(PLAIN), past],
        }
        race(commands, options.repeats)
        race({"abkit prior fit, 15 experiments (PyMC)": [*program, "fit", few]}, 1)
