"""The `riskwake` command. Each command imports its heavy parts when it runs."""

import logging
import os
import pkgutil
import sys
from importlib import import_module
from importlib.metadata import version
from typing import Annotated

import typer

from riskwake.cli import commands
from riskwake.cli.terminal import printable
from riskwake.model.errors import RiskwakeError

app = typer.Typer(
    help="Live risk for multi-agent runs, and rollback to the step that went wrong.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # whose tables cut long names short, and give each flag a <bool>
)
for name in (found.name for found in pkgutil.iter_modules(commands.__path__)):
    module = import_module(f"{commands.__name__}.{name}")
    command = name.removesuffix("_")  # `import` is a keyword
    examples = f"\b\n{module.EXAMPLES}"  # \b: do not wrap these lines
    function = getattr(module, name)
    summary = function.__doc__ and function.__doc__.partition("\n")[0]  # by default it is cut short
    app.command(command.replace("_", "-"), epilog=examples, short_help=summary)(function)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"riskwake {version('riskwake')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    if logging.lastResort:  # which prints warnings, unless `serve` sets up a log
        logging.lastResort.setFormatter(logging.Formatter("%(name)s: %(message)s"))
    try:
        app(arguments, prog_name="riskwake")
    except RiskwakeError as error:
        print(f"riskwake: {printable(str(error))}", file=sys.stderr)
        sys.exit(1)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough; the flush at exit must not complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
