"""The command line. `catalogue.py` lists its commands."""

import logging
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from settlement import plugins
from settlement.cli import logs
from settlement.cli.catalogue import LazyGroup
from settlement.cli.common import CONFIG_VARIABLE

app = typer.Typer(
    name="settlement",
    cls=LazyGroup,
    help="Monthly billing that can be killed anywhere, and charges nobody twice.",
    epilog="Exit codes: 0 done, 1 failed or refused, 2 wrong usage, 3 waiting for a person.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"settlement {version('settlement')}")
        raise typer.Exit


def _choose_config(path: Path | None) -> None:
    """Before the command is looked for, since the config's plug-ins may add it."""
    if path:
        os.environ[CONFIG_VARIABLE] = str(path)


@app.callback()
def options(
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            callback=_choose_config,
            is_eager=True,
            help="Another settlement.toml, or its folder.",
        ),
    ] = None,
    log_json: Annotated[
        bool, typer.Option("--log-json", envvar="SETTLEMENT_LOG_JSON", help="Log as JSON lines.")
    ] = False,
    debug: Annotated[
        bool, typer.Option("--debug", envvar="SETTLEMENT_DEBUG", help="Log more, with tracebacks.")
    ] = False,
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    logs.configure(as_json=log_json, debug=debug)


def main() -> None:
    if sys.platform == "win32":
        sys.exit("Settlement doesn't run on Windows itself. Install WSL, and run it there.")
    try:
        app(prog_name="settlement")
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        from providers.contracts import ProviderError
        from settlement.cli.output import say
        from settlement.errors import AlreadyRecorded, SettlementError

        if isinstance(error, AlreadyRecorded):
            say(str(error))
            return
        log = logging.getLogger("settlement")
        log.debug("The traceback:", exc_info=True)
        if isinstance(error, SettlementError | ProviderError):
            log.error("%s", error)
        elif failure := plugins.blame(error, "in this command"):
            log.error("%s", failure)
        elif missing := plugins.missing_extra(error):
            log.error("%s", missing)
        else:
            log.error(
                "Unexpected %s. It is safe to run the command again; to see where it came from, "
                "put --debug before the command.",
                type(error).__name__,
            )
        sys.exit(1)
