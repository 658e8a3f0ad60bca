"""`dashboard`."""

import asyncio
import signal
from dataclasses import replace
from typing import Annotated

import typer

from settlement.cli.common import ConfigOption, load_workspace
from settlement.cli.output import console
from settlement.extras.dashboard.access import TOKEN_VARIABLE, Access
from settlement.extras.dashboard.server import serving


def dashboard(
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")
    ] = 0,
    public_host: Annotated[
        str | None, typer.Option(metavar="HOST", help="Behind a proxy: the name that people use.")
    ] = None,
    user_header: Annotated[
        str | None, typer.Option(metavar="HEADER", help="Behind a proxy: who has signed in.")
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Watch the month and make decisions in a browser.

    Listens on this machine only, and prints the address to open. That holds a token, which is new
    at each start unless SETTLEMENT_DASHBOARD_TOKEN sets it.

    Example: settlement dashboard --port 8400
    """
    workspace = load_workspace(config)
    access = Access(public_host=public_host, user_header=user_header)
    if lasting_token := workspace.variable(TOKEN_VARIABLE):
        access = replace(access, token=lasting_token)

    async def serve() -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        async with serving(workspace, port=port, access=access) as address:
            if lasting_token:  # It outlives us, so it stays out of the logs.
                address = address.replace(lasting_token, f"${TOKEN_VARIABLE}")
            print(address, flush=True)
            console(stderr=True).print("Open that address. To stop, press Ctrl-C.", style="dim")
            await stop.wait()

    asyncio.run(serve())
