"""Times every command, its Python call and any peer, and then inputs of unusual shapes.

python tests/benchmarks/commands.py                  # all of it, as `make bench` does
python tests/benchmarks/commands.py --only aa "train mars" --sizes usual --tables commands
python tests/benchmarks/commands.py --only "text ids" --tables shapes --cpu

command_jobs.py lists the jobs. Each figure is from a fresh process. A command's seconds are the
whole process's. A call's are those of its first use, after the imports, and cover reading the file.
A peer's are given both ways, from one run. Memory is the peak of the largest process.
"""

import argparse
import shlex
import signal
import statistics
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from analysis_speed import ABKIT, compile_product, file_of, measure, python_words
from command_inputs import TABLES, tables
from command_jobs import JOBS, MADE, SHAPES, figures, in_python

GROWTH = 4
REPEAT_BELOW = 2  # seconds
TIMED = """{imports}
import resource as _resource, time as _time
def _cpu():
    return sum(sum(_resource.getrusage(who)[:2]) for who in (0, _resource.RUSAGE_CHILDREN))
_start = _time.perf_counter(), _cpu()
{call}
print(_time.perf_counter() - _start[0], _cpu() - _start[1])
"""


class Bench:
    def __init__(self, options):
        self.options, self.failures = options, 0
        self.pythons = {
            "ours": Path(sys.executable),
            "tea-tasting": options.tea_tasting.absolute(),
            "rectools": options.rectools.absolute(),
        }

    def words(self, task, size, **more):
        """A command's or a call's process. Its inputs are made if the cache lacks them."""
        names = Inputs(self, **figures(size), **more)
        if isinstance(task, str):
            return [ABKIT[0], *(word.format_map(names) for word in shlex.split(task))]
        code = TIMED.format(imports=task.imports, call=task.call.format_map(names))
        return python_words(code, self.pythons[task.environment])

    def run(self, words):
        with TemporaryDirectory() as folder, TemporaryFile("w+") as errors:
            cost = measure(words, self.options.limit, cwd=folder, stderr=errors)
            if cost.status:
                self.failures += 1
                errors.seek(0)
                print(shlex.join(map(str, words)), errors.read()[-1000:], file=sys.stderr)
        return cost

    def costs(self, processes):
        """The runs of each. Quick ones are repeated, by turns."""
        runs = [[self.run(words)] for words in processes]
        for _ in range(self.options.repeats - 1):
            for words, own in zip(processes, runs, strict=True):
                if own[0].seconds < REPEAT_BELOW and not own[0].status:
                    own.append(self.run(words))
        return runs

    def seconds(self, runs, inside=False):
        pairs = [run.output.split()[-2:] if inside else run[:2] for run in runs]
        return statistics.median(float(pair[self.options.cpu]) for pair in pairs)

    def cells(self, runs, *inside):
        """Seconds, of the process or the call inside it, and peak megabytes."""
        if status := next((run.status for run in runs if run.status), 0):
            return ["killed" if status == -signal.SIGKILL else "failed"] + [""] * len(inside)
        megabytes = max(run.megabytes for run in runs)
        return [*(f"{self.seconds(runs, each):.2f}" for each in inside), f"{megabytes:,.0f}"]

    def is_chosen(self, *names):
        only = self.options.only
        return not only or any(f"{name} ".startswith(f"{o} ") for name in names for o in only)


class Inputs(dict):
    def __init__(self, bench, **known):
        super().__init__(known)
        self.bench = bench

    def __missing__(self, stem):
        name = next(name for name in [*TABLES, *MADE] if Path(name).stem == stem)
        path = self.bench.options.cache.absolute() / f"{self['n']}-{name}"
        if name in TABLES:
            return file_of(path, tables, name, self["n"])
        if not path.exists():
            self.bench.run(self.bench.words(MADE[name], self["n"], out=path))
        return path


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def heading(*names):
    print()
    row(*names)
    print("|---" * len(names) + "|")


def commands(bench):
    jobs = [job for job in JOBS if bench.is_chosen(job.name.lstrip("-"))]
    heading("Job", "Usual size")
    for job in jobs:
        if job.usual:
            row(f"`{job.name}`", f"{job.usual:,} {job.counted}")
    heading("Job", "Size", "Command, s", "MB", "Call, s", "MB", "Peer", "Whole, s", "Call, s", "MB")
    for job in jobs:
        sizes = {"small": job.small, "usual": job.usual, "tenfold": 10 * job.usual}
        has_peer = job.peer and bench.pythons[job.peer.environment].exists()
        has_peer = has_peer and not bench.options.no_peers
        tasks = [job.command, *[in_python(job.call)] * bool(job.call), *[job.peer] * bool(has_peer)]
        for size in dict.fromkeys(sizes[name] for name in bench.options.sizes):
            command, *others = bench.costs([bench.words(task, size) for task in tasks])
            cells = bench.cells(command, False)
            cells += bench.cells(others[0], True) if job.call else []
            if job.peer:
                cells += [job.peer.tool]
                cells += bench.cells(others[1], False, True) if has_peer else ["not run"]
            row(f"`{job.name}`", f"{size:,}" if size else "", *cells, *[""] * (8 - len(cells)))


def shapes(bench):
    heading("Shape", "Command", "Sizes", "First, s", "MB", "Second, s", "MB", "Growth")
    for kind, own in SHAPES.items():
        for shape, command in ((each, command) for each in own for command in each.commands):
            name = command.partition(" {")[0].partition(" --")[0]
            if not bench.is_chosen(kind, name):
                continue
            sizes = shape.size, GROWTH * shape.size
            first, second = ([bench.run(bench.words(command, size))] for size in sizes)
            growth = f"{bench.seconds(second) / bench.seconds(first):.1f}x"
            models = command.partition("--models ")[2].split()[:1]
            row(
                kind,
                f"`{' '.join([name, *models])}`",
                f"{sizes[0]:,} and {sizes[1]:,} {shape.counted}",
                *bench.cells(first, False),
                *bench.cells(second, False),
                "" if first[0].status or second[0].status else growth,
            )


def main():
    studies, sizes = {"commands": commands, "shapes": shapes}, ["small", "usual", "tenfold"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, several = parser.add_argument, partial(parser.add_argument, nargs="+")
    several("--only", metavar="NAME", help="commands, such as help or prior, or kinds of shape")
    several("--tables", choices=studies, default=[*studies])
    several("--sizes", choices=sizes, default=sizes[::2], help="of the first table")
    add("--repeats", type=int, default=3, help=f"of its runs that take under {REPEAT_BELOW} s")
    add("--cpu", action="store_true", help="seconds of CPU, for a busy machine")
    add("--limit", type=float, default=180, help="seconds after which a process is killed")
    add("--cache", type=Path, default=Path(".bench_cache"), help="keeps the inputs")
    add("--no-peers", action="store_true")
    add("--tea-tasting", type=Path, default=Path(".venv-peer/bin/python"), metavar="PYTHON")
    add("--rectools", type=Path, default=Path(".venv-rectools/bin/python"), metavar="PYTHON")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    compile_product()
    bench = Bench(options)
    for name in options.tables:
        studies[name](bench)
    sys.exit(f"{bench.failures} runs failed." if bench.failures else 0)


if __name__ == "__main__":
    main()
