"""What every terminal view shares."""

import io
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import click

from nodeagent.model.text import csv_text as csv_text
from nodeagent.model.text import printable as printable
from nodeagent.model.units import count_of as count_of
from nodeagent.model.units import format_bytes as format_bytes

if TYPE_CHECKING:
    from rich.console import Console

# Wide enough that no cell is cut when the output goes to a file or to grep.
_PIPED_COLUMNS = 240


def output_option(*extra_formats: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    formats = click.Choice(["table", "json", *extra_formats], case_sensitive=False)
    return click.option("-o", "--output", type=formats, default="table", show_default=True)


namespace_option = click.option("-n", "--namespace", metavar="NAME", help="Only this namespace's pods.")


def make_console() -> "Console":
    """Returns a console that reads no markup or emoji codes, so style goes through `rich.text.Text`."""
    from rich.console import Console

    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.encoding.lower().startswith("utf"):
        sys.stdout.reconfigure(errors="replace")  # a pipe on Windows has a code page without our bars
    width = None if sys.stdout.isatty() else _PIPED_COLUMNS
    return Console(markup=False, emoji=False, highlight=False, width=width)


def warn(*lines: str) -> None:
    for line in lines:
        click.echo(f"nodeagent: {printable(line)}", err=True)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def print_json_lists(document: Mapping[str, Any]) -> None:
    """Prints an object, with an iterator's items one on each line, so that all are never text at once."""
    write, separator = sys.stdout.write, "{"
    for key, value in document.items():
        write(f"{separator}\n  {json.dumps(key)}: ")
        if isinstance(value, Iterator):
            write("[")
            count = 0
            for count, item in enumerate(value, 1):
                write(f"{',' * (count > 1)}\n    {json.dumps(item)}")
            write("\n  ]" if count else "]")
        else:
            write(json.dumps(value))
        separator = ","
    write("\n}\n")
