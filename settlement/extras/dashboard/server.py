"""Serve the dashboard on loopback, inside somebody else's event loop."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

import uvicorn

from settlement.config import Workspace
from settlement.database.connect import find_server, pool_for
from settlement.errors import SettlementError
from settlement.extras.dashboard import app
from settlement.extras.dashboard.access import Access, Gate
from settlement.extras.dashboard.site import Site


class _Guest(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to whoever owns the process."""
        yield


@asynccontextmanager
async def serving(
    workspace: Workspace, *, port: int = 0, access: Access | None = None
) -> AsyncIterator[str]:
    """Yield the address to open, token included. Port 0 is any free one."""
    access = access or Access()
    with _listen(port) as listener, find_server(workspace) as postgres:
        gate = Gate(access, listener.getsockname()[1])
        async with AsyncExitStack() as stack:
            database = await stack.enter_async_context(pool_for(workspace, postgres))
            site = Site(workspace, database, gate, postgres.revive, stack)
            server = _Guest(
                uvicorn.Config(
                    app.build(site),
                    lifespan="off",
                    ws="none",
                    log_config=None,
                    access_log=False,  # It would hold the token.
                    proxy_headers=False,
                    server_header=False,
                    timeout_graceful_shutdown=3,
                )
            )
            running = asyncio.create_task(server.serve([listener]))
            try:
                yield gate.address
            finally:
                server.should_exit = True
                await running


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise SettlementError(
            f"Can't listen on port {port}: {os.strerror(error.errno or 0)}. Choose another with "
            "--port, or leave that out to take any free one."
        ) from None
    # asyncio sets this only on sockets of its own making. Without it, each page waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
