"""Commands that move money: confirmation, signals, and extra worker processes."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from logging import getLogger
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

import typer

from settlement.cli.common import is_interactive, load_workspace
from settlement.cli.output import count
from settlement.errors import SettlementError
from settlement.reports import status

if TYPE_CHECKING:
    from settlement.agent.worker import Worker

log = getLogger(__name__)

Result = TypeVar("Result")


def with_worker(
    config: Path | None,
    job: Callable[["Worker"], Awaitable[Result]],
    *,
    doing: str,
    yes: bool,
    billing_as: Literal["run", "service"] | None = None,
) -> Result:
    from settlement.agent import start  # LangGraph takes seconds to load, and --help needn't wait.

    async def run() -> Result:
        workspace = load_workspace(config)
        async with AsyncExitStack() as stack:
            if billing_as:
                around = workspace.plugins.hook.around_billing
                for each in around(workspace=workspace, is_service=billing_as == "service"):
                    await stack.enter_async_context(each)
            worker = await stack.enter_async_context(start.start_worker(workspace))
            if worker.is_live and not yes:
                _confirm_live(doing)
            _drain_on_signals(worker)
            return await job(worker)

    return start.run(run())


@asynccontextmanager
async def helped(worker: "Worker", number: int) -> AsyncIterator[None]:
    """Have more processes work beside this one, and drain with it."""
    command = [sys.executable, "-m", "settlement", "worker", "--helper", "--yes"]
    helpers = [
        subprocess.Popen(  # noqa: ASYNC220
            [*command, "--config", worker.workspace.config_path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
        )
        for _ in range(number)
    ]
    _drain_on_signals(worker, *helpers)
    try:
        yield
    finally:
        _dismiss(helpers)
        for helper in helpers:
            await asyncio.to_thread(helper.wait)


def _drain_on_signals(worker: "Worker", *helpers: subprocess.Popen[bytes]) -> None:
    def on_signal(number: int) -> None:
        if worker.draining:
            for helper in helpers:
                helper.kill()
            os._exit(128 + number)  # As safe as any other kill.
        log.warning(
            "Draining: each bill stops at its next checkpoint. Signal again to exit at once."
        )
        worker.drain()
        _dismiss(helpers)

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, on_signal, number)


def _dismiss(helpers: Iterable[subprocess.Popen[bytes]]) -> None:
    """A helper drains when its standard input closes, as it also does if we are killed."""
    for helper in helpers:
        if helper.stdin:
            helper.stdin.close()


def _confirm_live(doing: str) -> None:
    if not is_interactive():
        raise SettlementError(
            f"The Stripe key is live, and there is no terminal to confirm on. To {doing} with real "
            "money, add --yes."
        )
    # asyncio's own handler would only act on Ctrl-C after the answer.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    typer.confirm(f"The Stripe key is live. Really {doing}?", abort=True, err=True)


async def help_out(worker: "Worker") -> None:
    """Work for the `run` that started this process, which alone decides when to stop."""
    loop = asyncio.get_running_loop()

    def dismissed() -> None:
        loop.remove_reader(sys.stdin)
        worker.drain()

    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, worker.drain)
    loop.add_reader(sys.stdin, dismissed)
    await worker.work()


async def outage(worker: "Worker", *only: str) -> SettlementError | None:
    """The error to end with, if work was given up on for now."""
    async with worker.database.session() as sql:
        found = await status.outages(sql, list(only) or None)
    if not found or worker.draining:
        return None
    waiting = count(sum(number for _, number in found), "task")
    return SettlementError(
        f"{found[0][0]} Nothing is lost: {waiting} will go on when you run this again."
    )
