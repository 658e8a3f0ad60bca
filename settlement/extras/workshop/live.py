"""The demo, slowly and with more accounts, for an audience that watches the dashboard."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from settlement.config import Workspace
from settlement.errors import SettlementError
from settlement.extras.drill.forks import Fork
from settlement.extras.drill.stage import stage
from settlement.extras.workshop import month, practice
from settlement.extras.workshop.desk import Desk
from settlement.extras.workshop.proof import prove
from settlement.extras.workshop.screen import Screen
from settlement.importing.options import Kind

_SHOPS = 41
_PACE = "[worker]\nconcurrency = 4"
_LATENCY_SECONDS = 0.7


def show(screen: Screen) -> None:
    screen.title("Settlement: watch a kill and a resume, live")
    screen.say(month.SANDBOX_NOTICE, "dim")
    with stage() as scene:
        desk, sandbox = Desk(scene.workspace(practice.config(_PACE))), scene.sandbox
        for kind in practice.KINDS:
            desk.load(kind, list(_with_shops(kind)))
        dashboard, address = _start_dashboard(desk.workspace)
        screen.say()
        screen.say("Open the dashboard:")
        screen.command(address)

        accounts = list(_with_shops("accounts"))
        sandbox.configure(latency_seconds=_LATENCY_SECONDS)
        month.kill_and_resume(screen, desk, sandbox, len(accounts), let_through=len(accounts) // 3)

        screen.step("Count from Stripe's and the mail server's records, not from ours.")
        # Whatever was put to a person is left for the audience, who may have decided it already.
        asked = desk.query(
            """SELECT account FROM bills b WHERE state <> 'paid' AND EXISTS (
                   SELECT FROM grants WHERE thread_id = b.id)"""
        )
        left = {row.account for row in asked}
        billed = [row for row in accounts if row["account"] not in left]
        prove(screen, billed, desk.bills(), sandbox.records())

        worker = desk.run(for_ever=True)
        screen.say()
        screen.say(
            f"Left for you to decide in the dashboard: {', '.join(sorted(left)) or 'nothing'}. "
            f"A worker (process {worker.pid}) is waiting to act on it. Ctrl-C stops and deletes "
            "everything."
        )
        with suppress(SystemExit):  # The stage raises it at Ctrl-C, which here is no failure.
            dashboard.result(None)


def _with_shops(kind: Kind) -> Iterator[dict[str, str]]:
    """The sample, and a chain of shops that are each like its first account."""
    rows = practice.rows(kind)
    yield from rows
    for number in range(1, _SHOPS + 1):
        shop = f"shop-{number:02}"
        for row in rows:
            if row["account"] == "bakery":
                yield {
                    column: f"{value}-{shop}"
                    if column == "id"
                    else value.replace("bakery", shop).replace("Bakery", f"Shop {number}")
                    for column, value in row.items()
                }


def _start_dashboard(workspace: Workspace) -> tuple[Fork, str]:
    receiver, sender = Pipe(duplex=False)
    with sender:
        dashboard = Fork(_serve, workspace, sender)
    with receiver, suppress(EOFError):
        return dashboard, receiver.recv()
    dashboard.result()
    raise SettlementError("The dashboard ended before it had an address. Run the demo again.")


async def _serve(workspace: Workspace, announce: Connection) -> None:
    from settlement.extras.dashboard.server import serving

    async with serving(workspace) as address:
        announce.send(address)
        await asyncio.Event().wait()
