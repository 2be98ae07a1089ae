"""The look of every chart. Colours become the page's CSS variables, so charts follow dark mode."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from abkit.names import printable

# Blue against orange reads without telling red from green. base.css has the same names.
COLOURS = {
    "ink": "#1c2430",
    "muted": "#5d6877",
    "line": "#d9dee5",
    "better": "#0b62c4",
    "worse": "#b94a00",
    "paper": "#fefefe",
}
WIDTH_INCHES = 6.4
PHONE_INCHES = 4.0  # at this width, text is as large on a phone as in a window
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "abkit",
    "font.family": "sans-serif",
    "font.size": 10,
    "text.parse_math": False,
    "text.usetex": False,
    "text.color": COLOURS["ink"],
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "figure.facecolor": "none",
    "axes.facecolor": "none",
    "axes.edgecolor": COLOURS["line"],
    "axes.labelcolor": COLOURS["muted"],
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": COLOURS["line"],
    "grid.linewidth": 0.6,
    "xtick.color": COLOURS["muted"],
    "ytick.color": COLOURS["muted"],
    "legend.frameon": False,
}


@contextmanager
def chart(
    height_inches: float, width_inches: float = WIDTH_INCHES, fitted: bool = True
) -> Iterator[Figure]:
    """A figure in the house style. Call `svg` on it before the block ends.

    One that is not `fitted` sets its own margins, and is drawn in half the time.
    """
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        # The browser draws the text, with fonts that have these glyphs.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield Figure(
            figsize=(width_inches, height_inches), layout="constrained" if fitted else None
        )


def percent_ticks(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(
        lambda lift, _: f"{100 * lift:+,g}%" if abs(lift) > 1e-15 else "0"
    )


def svg(figure: Figure, description: str) -> Markup:
    """The figure as an element of a page."""
    text = io.StringIO()
    no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(text, format="svg", metadata=no_metadata)
    drawing = text.getvalue().partition("<svg")[2]
    for name, colour in COLOURS.items():
        drawing = re.sub(f"(fill|stroke): {colour}", rf"\1: var(--{name})", drawing)
    # Matplotlib's style sheet is for "*", which in a page means the whole page.
    drawing = re.sub(r"<style.*?</style>", "", drawing, count=1, flags=re.DOTALL)
    size = "narrow" if figure.get_figwidth() <= PHONE_INCHES else "wide"
    opening = Markup('<svg class="{}" role="img" aria-label="{}"')
    return opening.format(size, printable(description)) + Markup(drawing)
