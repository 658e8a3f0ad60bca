"""`crash-test`."""

from typing import Annotated, Any

import typer

from settlement.extras.crashtest.harness import cli
from settlement.extras.crashtest.harness.plan import FREEZE, KEY_HEADER, TIMEOUT


def _option(flag: str, **settings: Any) -> Any:
    metavar, text = cli.OPTIONS[flag]
    return typer.Option(flag, metavar=metavar, help=text, show_default=False, **settings)


def crash_test(
    command: Annotated[
        list[str],
        typer.Argument(
            metavar="COMMAND", help="What runs the program, after --.", show_default=False
        ),
    ],
    services: Annotated[list[str] | None, _option("--service")] = None,
    resume: Annotated[str | None, _option("--resume")] = None,
    effects: Annotated[list[str] | None, _option("--effect")] = None,
    ignore: Annotated[list[str] | None, _option("--ignore")] = None,
    key_header: Annotated[str, _option("--key-header")] = KEY_HEADER,
    trials: Annotated[list[str] | None, _option("--trial")] = None,
    timeout: Annotated[float, _option("--timeout", parser=cli.seconds)] = TIMEOUT,
    freeze: Annotated[float, _option("--freeze", parser=cli.seconds)] = FREEZE,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Kill any program round each of its effects, and count what arrived.

    Each trial is a new job, with its id in CRASH_TEST_ID and an empty folder in CRASH_TEST_DIR. A
    resume that exits 3 has reported its doubt, and lost nothing. This exits 0 if nothing was
    repeated or lost, and 1 otherwise or with no verdict.

    Example: settlement crash-test --service SHOP_URL -- python my_agent.py
    """
    raise typer.Exit(
        cli.show(
            command,
            as_json=as_json,
            services=services or (),
            resume=resume,
            effects=effects or (),
            ignore=ignore or (),
            key_header=key_header,
            trials=trials or (),
            timeout=timeout,
            freeze=freeze,
            invoked_as="settlement crash-test",
        )
    )
