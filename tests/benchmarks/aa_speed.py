"""Times `abkit aa` beside tea-tasting's `simulate`, each as a whole process on the same file.

python tests/benchmarks/aa_speed.py --peer-python .venv-peer/bin/python
"""

import argparse
import tempfile
from pathlib import Path

from analysis_speed import ABKIT, compile_product, customers, file_of, python_words, race

CASES = {"1 mean": (1, 0), "1 mean, adjusted": (1, 1), "3 means, adjusted": (3, 3)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--peer-python", required=True, help="an interpreter with tea-tasting")
    parser.add_argument("--units", type=int, default=100_000)
    parser.add_argument("--splits", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--peer-workers", type=int, nargs="+", default=[1, 2])
    options = parser.parse_args()
    compile_product()
    with tempfile.TemporaryDirectory() as scratch:
        for name, shape in CASES.items():
            path = Path(scratch, "{}-{}.parquet".format(*shape))
            file_of(path, customers, options.units, *shape)
            commands = {f"{name}: abkit": [ABKIT[0], "aa", path, f"--splits={options.splits}"]}
            for workers in options.peer_workers:
                call = f"aa(*{(str(path), *shape, options.splits, workers)!r})"
                commands[f"{name}: tea-tasting, {workers} at a time"] = python_words(
                    f"from tea_tasting_peer import aa; {call}", options.peer_python
                )
            race(commands, options.repeats)
