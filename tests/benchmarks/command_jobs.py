"""What commands.py times.

In a command or a call, `{NAME}` is the input of that name in command_inputs.py, or one in `MADE`,
at the job's size `{n}`. `figures` gives the other names.
"""

from typing import NamedTuple


class Call(NamedTuple):
    tool: str
    environment: str  # tea-tasting, rectools or ours
    imports: str
    call: str


class Job(NamedTuple):
    name: str
    counted: str  # what the size counts
    small: int
    usual: int
    command: str
    call: str = ""  # of a function in abkit
    peer: Call | None = None


class Shape(NamedTuple):
    """Each command is run at the size and at four times it."""

    counted: str
    size: int
    commands: list[str]


def figures(size):
    """`split` has that many equal shares. An `epoch` is MARS's steps through that many viewers."""
    return {"n": size, "split": ",".join("1" * min(size, 50)), "epoch": -(-9 * size // 2_048)}


def in_python(call):
    function = call.partition("(")[0]
    return Call(
        "abkit",
        "ours",
        f"from abkit import {function}; import {LOADS.get(function, 'abkit')}",
        call,
    )


def tea_tasting(name, call):
    imports = "from tea_tasting_peer import *" + "; import duckdb" * ("duckdb" in call)
    return Call(name, "tea-tasting", imports, call)


def rectools(call):
    return Call("RecTools SASRec", "rectools", "from rectools_peer import *", call)


def causal(name, modules, call):
    return Call(name, "ours", f"from causal_speed import *; import pandas, {modules}", call)


# Whole training runs would take an hour. These are cut short, so they time the work and say
# nothing of accuracy. One MARS network and RecTools' SASRec are of one size.
TREX = "--set steps=50"
MARS = "--set members=1 --set steps={epoch}"
MARS_SETTINGS = "settings={{'members': 1, 'steps': {epoch}}}"
ROLES = "--treatment action --outcome outcome"

# The libraries that a call loads on demand. Like a peer's, they are imported before it is timed.
TORCH = "recommenders.mars, recommenders.trex, torch._dynamo"
LOADS = dict.fromkeys(["train", "recommend", "evaluate"], TORCH)
LOADS |= dict.fromkeys(["long_term", "impact"], "lightgbm") | {"make_readout": "matplotlib.figure"}

# Inputs that a command writes to {out}.
MADE = {
    "prior.json": "prior fit {corpus} --out {out}",
    "prior_wide.json": "prior fit {corpus_wide} --out {out}",
    "trex": f"train {{purchases}} {TREX} --out {{out}}",
    "mars": f"train {{views}} --model mars {MARS} --out {{out}}",
    "sasrec": rectools("train('{views}', '{out}')"),
    "text_ptop": "train {text_purchases} --model ptop --basket basket_id --out {out}",
    "catalog_ptop": "train {catalog} --model ptop --out {out}",
}

# fmt: off
JOBS = [
    Job("--help", "", 0, 0, "--help"),
    Job("analyze", "units, 10 metrics, 10 covariates", 10_000, 1_000_000,
        "analyze {experiment}", "analyze('{experiment}')",
        tea_tasting("tea-tasting on DuckDB", "analyze(opened('duckdb', '{experiment}'), 10)")),
    Job("readout", "units, the same", 10_000, 1_000_000,
        "readout {experiment} --out out.html", "make_readout('{experiment}').save('out.html')"),
    Job("long-term", "units, 12 weeks, 20 covariates", 2_000, 10_000,
        "long-term {weekly}", "long_term('{weekly}')",
        causal("DoubleML, abkit's learner", "doubleml, lightgbm",
               "doubleml_weeks(pandas.read_parquet('{weekly}'))")),
    Job("impact", "units, 20 covariates", 2_000, 50_000,
        f"impact {{observed}} {ROLES}",
        "impact('{observed}', treatment='action', outcome='outcome')",
        causal("EconML with LightGBM", "econml.dml, lightgbm",
               "econml_impact(pandas.read_parquet('{observed}'), boosted=True)")),
    Job("power", "units, 3 metrics, 3 covariates", 10_000, 1_000_000,
        "power {past} --lift 2%", "power('{past}', lift=0.02)",
        tea_tasting("tea-tasting on DuckDB", "power(opened('duckdb', '{past}'), 3, 0.02)")),
    Job("aa", "units, the same, 1,000 splits", 2_000, 20_000,
        "aa {past}", "aa('{past}')", tea_tasting("tea-tasting, 2 processes", "aa('{past}', 3)")),
    Job("assign", "ids, from CSV to Parquet", 10_000, 200_000,
        "assign {ids} --salt a --out out.parquet", "assign('{ids}', salt='a')"),
    Job("prior fit", "past lifts", 50, 500,
        "prior fit {corpus} --out out.json", "fit_prior('{corpus}')"),
    Job("prior apply", "lifts", 50, 500,
        "prior apply {prior} {corpus} --format csv", "apply_prior('{prior}', '{corpus}')"),
    Job("simulate", "customers, P-Top against bestsellers", 1_000, 20_000,
        "simulate --arms ptop,bestsellers --customers {n}",
        "simulate('ptop,bestsellers', customers={n})"),
    Job("calibrate", "customers of 200 lines", 250, 2_500,
        "calibrate {purchases}", "calibrate('{purchases}')"),
    Job("browse", "customers", 500, 5_000,
        "browse --customers {n}", "browse(customers={n}, out='.')"),
    Job("train trex", "customers of 200 lines; 50 steps of the default 900", 250, 2_500,
        f"train {{purchases}} {TREX} --out model",
        "train('{purchases}', settings={{'steps': 50}}, out='model')"),
    Job("train mars", "customers of 10 views; 1 network, 1 epoch", 1_000, 5_000,
        f"train {{views}} --model mars {MARS} --out model",
        f"train('{{views}}', 'mars', {MARS_SETTINGS}, out='model')",
        rectools("train('{views}', 'model')")),
    Job("recommend trex", "customers of 200 lines", 250, 2_500,
        "recommend {trex} {purchases} --out out.parquet", "recommend('{trex}', '{purchases}')"),
    Job("recommend mars", "customers of 10 views, 12,000 items", 1_000, 5_000,
        "recommend {mars} {views} --exclude-seen --out out.parquet",
        "recommend('{mars}', '{views}', exclude_seen=True)",
        rectools("recommend('{sasrec}', '{views}', 'out.parquet')")),
    Job("evaluate trex", "customers of 200 lines; 50 steps, and P-Top", 250, 2_500,
        f"evaluate {{purchases}} {TREX}", "evaluate('{purchases}', settings={{'steps': 50}})"),
    Job("evaluate mars", "customers of 10 views; 1 network, 1 epoch", 1_000, 5_000,
        f"evaluate {{views}} --models mars --k 10 --exclude-seen {MARS}",
        f"evaluate('{{views}}', 'mars', k=10, exclude_seen=True, {MARS_SETTINGS})",
        rectools("evaluate('{views}')")),
]
# fmt: on


def on_events(log):
    commands = [
        "analyze {} --primary revenue --time time",
        "long-term {} --metric revenue --time time",
        "power {} --primary revenue --lift 2%",
        "aa {} --primary revenue --splits 100",
    ]
    return [command.format(f"{{{log}}}") for command in commands]


SHAPES = {
    "many arms": [
        Shape("arms, 200,000 units", 10, ["analyze {arms}", "readout {arms} --out out.html"]),
        Shape("arms of 1,000 units", 10, ["long-term {weekly_arms}"]),
        Shape(
            "arms",
            10,
            ["power {few} --lift 2% --split {split}", "aa {few} --splits 100 --split {split}"],
        ),
    ],
    "wide tables": [
        Shape(
            "metrics, 20,000 units",
            20,
            [
                "analyze {metrics}",
                "readout {metrics} --out out.html",
                "power {metrics} --lift 2%",
                "aa {metrics} --splits 100",
            ],
        ),
        Shape(
            "covariates, 20,000 units",
            30,
            ["analyze {covariates} --primary m0", "aa {covariates} --primary m0 --splits 100"],
        ),
        Shape(
            "covariates, 10,000 units",
            50,
            ["long-term {weekly_wide}", f"impact {{observed_wide}} {ROLES}"],
        ),
        Shape(
            "metrics, 100 experiments",
            10,
            ["prior fit {corpus_wide}", "prior apply {prior_wide} {corpus_wide}"],
        ),
        Shape("unused columns", 50, ["train {purchases_wide} --model ptop --out model"]),
        Shape(
            "items, 5 lines each",
            20_000,
            [
                "evaluate {catalog} --models recency,ptop",
                "recommend {catalog_ptop} {catalog} --out out.parquet",
            ],
        ),
        Shape("items, each sold once", 10_000, ["evaluate {one_offs} --models ptop"]),
    ],
    "text ids": [
        Shape("events, 10 a unit", 500_000, on_events("text_events")),
        Shape("ids", 100_000, ["assign {text_ids} --salt a --out out.csv"]),
        Shape(
            "lines, with basket ids",
            500_000,
            [
                "evaluate {text_purchases} --models ptop --basket basket_id",
                "recommend {text_ptop} {text_purchases} --out out.csv",
            ],
        ),
    ],
    "long histories": [
        Shape("weeks of 40,000 events", 13, on_events("long_events")),
        Shape(
            "baskets each, 250 customers",
            100,
            [
                f"train {{long_purchases}} {TREX} --out model",
                "evaluate {long_purchases} --models tifuknn,recency,ptop",
            ],
        ),
        Shape(
            "views each, 1,000 customers",
            250,
            ["evaluate {long_views} --models mars --set members=1 --set steps=50"],
        ),
        Shape(
            "weeks, 2,000 customers",
            13,
            ["simulate --arms ptop,bestsellers --customers 2000 --weeks {n}"],
        ),
    ],
    "one huge customer": [
        Shape("events of one unit", 500_000, on_events("huge_events")),
        Shape(
            "lines of one customer",
            250_000,
            [f"evaluate {{huge_purchases}} --models trex,tifuknn,ptop --basket basket_id {TREX}"],
        ),
        Shape(
            "views of one customer",
            100_000,
            ["evaluate {huge_views} --models mars --set members=1 --set steps=50"],
        ),
    ],
}
