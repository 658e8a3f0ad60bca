"""The billing graph for `langgraph dev`, on the sample month and the sandbox.

That server brings its own checkpointer and no worker of ours. So each node claims the bill for
itself, and the ledger keeps every promise however Studio rewinds, forks or resumes the thread.
"""

import asyncio
import atexit
import os
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

from langgraph.runtime import Runtime

from providers.sandbox import Sandbox
from settlement.agent import bill
from settlement.agent.flow import Node
from settlement.agent.start import start_worker
from settlement.agent.state import FLOW_VERSION
from settlement.agent.thread import put_back
from settlement.billing.periods import Period
from settlement.bills import bills
from settlement.config import Workspace
from settlement.config.timeouts import Timeouts
from settlement.database.connect import find_server
from settlement.database.setup import initialise
from settlement.errors import SettlementError
from settlement.extras.workshop import practice
from settlement.extras.workshop.desk import Desk
from settlement.job import Job
from settlement.ledger import leases
from settlement.ledger.presence import Presence

# As `--allow-blocking` does. A node reads templates and the config from disk, which is brief.
os.environ["LANGGRAPH_ALLOW_BLOCKING"] = "true"

FOLDER = Path(".settlement-studio").absolute()


@cache
def _workspace() -> Workspace:
    """Its environment is the sandbox's and nothing else, so no key of yours can reach it."""
    services = ExitStack()
    atexit.register(services.close)
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / "settlement.toml").write_text(practice.config(), "utf-8")
    sandbox = services.enter_context(Sandbox.start(FOLDER / "sandbox"))
    (FOLDER / ".env").write_text(
        "".join(f"{name}={value}\n" for name, value in sandbox.env.items())
    )
    workspace = Workspace.load(FOLDER, sandbox.env)
    services.enter_context(find_server(workspace, create=True))
    asyncio.run(initialise(workspace))
    for kind in practice.KINDS:
        Desk(workspace).load(kind, practice.rows(kind))
    return workspace


def _with_a_claim(node: Node) -> Node:
    async def claimed(state: Any, runtime: Runtime[Any]) -> Any:
        async with start_worker(_workspace()) as worker, Presence(worker.database) as presence:
            await worker.open_month(Period.parse(state["period"]))
            async with worker.database.session() as sql:
                found = await bills.find(sql, state["account"], state["period"])
                await leases.wake(sql, found.id)
            claims = await leases.claim(
                presence, 1, leases.Scope([found.id]), flow_version=FLOW_VERSION
            )
            if not claims:
                raise SettlementError("Another worker has this bill just now. Try again.")
            job = Job(claims[0], worker.workspace.settings, worker.services)
            try:
                update = await node(state, runtime.override(context=job))
            except Exception as error:
                await put_back(job, job.pause or error)
                raise
            try:
                await job.claim.release("finished", only_if=bill.FLOW.finished)
            except leases.Unfinished:
                await job.claim.release("waiting")
            return update

    return claimed


graph = bill.build(Timeouts.of(_workspace().settings), _with_a_claim).compile(name="bill")
