"""Flags that one command takes from another, so that each is declared once."""

import inspect
from collections.abc import Callable
from typing import Annotated, get_args

from typer import Option

Command = Callable[..., None]


def with_flags_of(lender: Command, names: str, **help: str) -> Callable[[Command], Command]:
    """Declare a command's `**flags` to be these flags of `lender`, some with other `help`."""

    def borrowed(flag: inspect.Parameter) -> inspect.Parameter:
        if flag.name not in help:
            return flag
        kind, option = get_args(flag.annotation)
        reworded = Option(metavar=option.metavar, help=help[flag.name], show_default=False)
        return flag.replace(annotation=Annotated[kind, reworded])

    def declare(command: Command) -> Command:
        theirs, own = inspect.signature(lender).parameters, inspect.signature(command)
        parameters = [each for each in own.parameters.values() if each.kind != each.VAR_KEYWORD]
        parameters += [borrowed(theirs[name]) for name in names.split()]
        command.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return declare
