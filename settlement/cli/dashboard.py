"""`dashboard`."""

from typing import TYPE_CHECKING, Annotated

import typer

from settlement.cli.common import ConfigOption, load_workspace
from settlement.cli.output import console

if TYPE_CHECKING:
    from settlement.config import Workspace
    from settlement.web.access import Access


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
    import asyncio
    from dataclasses import replace

    from settlement.web.access import TOKEN_VARIABLE, Access

    workspace = load_workspace(config)
    access = Access(public_host=public_host, user_header=user_header)
    if lasting_token := workspace.variable(TOKEN_VARIABLE):
        access = replace(access, token=lasting_token)
    asyncio.run(_serve(workspace, port, access))


async def _serve(workspace: "Workspace", port: int, access: "Access") -> None:
    import asyncio
    import signal

    from settlement.web.access import TOKEN_VARIABLE
    from settlement.web.server import serving

    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    async with serving(workspace, port=port, access=access) as address:
        if workspace.variable(TOKEN_VARIABLE):  # It outlives us, so it stays out of the logs.
            address = address.replace(access.token, f"${TOKEN_VARIABLE}")
        print(address, flush=True)
        console(stderr=True).print("Open that address. To stop, press Ctrl-C.", style="dim")
        await stop.wait()
