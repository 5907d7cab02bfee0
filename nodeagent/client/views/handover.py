"""Lets one view run another, which asks the same agents with the same credentials."""

from typing import Any, cast

import click
from click.core import ParameterSource


def run_view(name: str, **changes: Any) -> None:
    """Runs the command `name` with the flags that it shares with the current one, but for `changes`.

    A change to an empty value unsets the flag. It raises what that command raises.
    """
    current = click.get_current_context()
    root = current.find_root()
    command = cast(click.Command, cast(click.Group, root.command).get_command(root, name))
    with command.make_context(name, [], parent=root) as context:
        for key in context.params.keys() & current.params.keys():
            context.params[key] = current.params[key]
            context.set_parameter_source(key, current.get_parameter_source(key) or ParameterSource.DEFAULT)
        for key, value in changes.items():
            context.params[key] = value
            context.set_parameter_source(
                key, ParameterSource.COMMANDLINE if value else ParameterSource.DEFAULT
            )
        command.invoke(context)
