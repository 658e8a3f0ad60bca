"""Tell the company's own app what has happened, by Standard Webhooks."""

from contextlib import AbstractAsyncContextManager
from typing import Any

from settlement.plugins import Check, Command, hookimpl


@hookimpl
def commands() -> list[Command]:
    return [Command("webhooks", f"{__name__}.command:webhooks", "Clear what is stuck")]


@hookimpl
async def database_opened(workspace: Any, database: Any) -> None:
    from settlement.extras.webhooks.events import follow_config

    await follow_config(database, workspace.settings.webhooks.url)


@hookimpl
def beside_worker(worker: Any) -> AbstractAsyncContextManager[None] | None:
    if not worker.workspace.settings.webhooks.url:
        return None
    from settlement.extras.webhooks.sender import sending

    return sending(worker)


@hookimpl
async def needs(sql: Any) -> list[Any]:
    from settlement.extras.webhooks import events

    return await events.needs(sql)


@hookimpl
async def doctor_checks(workspace: Any) -> list[Check]:
    if not workspace.settings.webhooks.url:
        return []
    from settlement.extras.webhooks.endpoint import check

    return [check(workspace)]


@hookimpl
def dashboard_pages() -> str:
    return f"{__name__}.dashboard:pages"
