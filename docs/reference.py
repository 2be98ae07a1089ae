"""A MkDocs hook that writes the references from the code, so that they cannot drift from it."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from typing import Any

import typer

import abkit
from abkit.cli import make_app

WIDTH = 100


def on_page_markdown(markdown: str, **_: Any) -> str:
    for mark, blocks in (("<!-- commands -->", _commands), ("<!-- python -->", _functions)):
        if mark in markdown:
            markdown = markdown.replace(mark, "\n\n".join(blocks()))
    return markdown


def _commands(group: Any = None, path: str = "abkit") -> Iterator[str]:
    for name, command in (group or typer.main.get_command(make_app())).commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, f"{path} {name}")
        else:
            context = typer.Context(command, info_name=f"{path} {name}", terminal_width=WIDTH)
            yield f"## {path} {name}\n\n```text\n{command.get_help(context)}\n```"


def _functions() -> Iterator[str]:
    for name in abkit.__all__:
        if inspect.isfunction(function := getattr(abkit, name)):
            yield f"## abkit.{name}\n\n```python\n{_call(function)}\n```"
            yield inspect.getdoc(function) or ""
    yield "## abkit.Result\n\nWhat `analyze` returns."
    for name in ("effect", "failed", "render", "save", "to_pandas"):
        method = getattr(abkit.Result, name)
        yield f"```python\n{_call(method)}\n```\n\n{inspect.getdoc(method)}"


def _call(function: Any) -> str:
    """The arguments with their defaults, wrapped. The types would bury them."""
    given = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    call = re.sub("<.*?>+(?=[,)])", "...", f"{function.__name__}{inspect.Signature(bare)}")
    return "\n    ".join(textwrap.wrap(call, WIDTH - 4))
