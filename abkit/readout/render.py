"""A result in the format asked for. Each renderer's libraries load only if it is used."""

from abkit.readout import formats
from abkit.readout.view import view_of
from abkit.result import Result


def render(result: Result, format: str) -> str:
    if format == "csv":
        return formats.as_csv(result.records())
    if format == "html":
        from abkit.readout.html import page

        return page(result)
    if format == "markdown":
        from abkit.readout.markdown import markdown

        return markdown(view_of(result).without_void())
    from abkit.readout.terminal import terminal

    return terminal(view_of(result).without_void(), colour=format == "terminal")
