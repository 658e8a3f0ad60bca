"""The steps that plug-ins add after payment, and their undos.

They share one node, so the graph is the same whichever plug-ins there are. The thread's log says
how far each one got, which is how a bill knows that it needs a plug-in that has gone.
"""

from collections.abc import Awaitable, Callable, Mapping
from inspect import iscoroutinefunction
from logging import getLogger
from typing import NamedTuple

import psycopg
from pluggy import PluginManager

from providers.contracts import ProviderError, Refused, Unavailable
from settlement import plugins
from settlement.config import Workspace
from settlement.errors import Cause, SettlementError
from settlement.job import Job
from settlement.ledger import leases
from settlement.ledger.leases import Fenced
from settlement.ledger.pauses import Hold, Wait

log = getLogger(__name__)

Action = Callable[[Job], Awaitable[None]]


class Added(NamedTuple):
    plugin: str
    action: Action
    undo: Action | None


async def due(job: Job) -> list[str]:
    """The names of the steps that a paid bill has still to take, in their order."""
    steps = _declared(job)
    if not steps and job.claim.epoch == 1:
        return []
    async with job.claim.database.session() as sql:
        # A step that is added after the receipt has gone is for later bills.
        query = "SELECT FROM effects WHERE thread_id = %(id)s AND kind = 'receipt'"
        is_over = await sql.run(query, id=job.id)
    done, begun = await _logged(job, "step_done"), await _logged(job, "step_begun")
    return [
        name for name in dict.fromkeys([*begun, *([] if is_over else steps)]) if name not in done
    ]


async def take(job: Job, name: str) -> None:
    step = _needed(job, name)
    if name not in await _logged(job, "step_begun"):
        await _log(job, name, "step_begun", *["undo_noted"] * bool(step.undo))
    await _call(job, step.plugin, step.action)
    await _log(job, name, "step_done")


async def undo_all(job: Job) -> None:
    """Run each added step's undo, last first.

    An undo runs even if its step never did, since a restore may have lost that.
    """
    done = await _logged(job, "undo_done")
    for name in reversed(dict.fromkeys([*await _logged(job, "undo_noted"), *_declared(job)])):
        if name not in done and (step := _needed(job, name)).undo:
            await _call(job, step.plugin, step.undo)
            await _log(job, name, "undo_done")


def declared_by(manager: PluginManager, workspace: Workspace) -> dict[str, Added]:
    """By "plug-in:step"."""
    found = plugins.answers(manager, "steps_after_payment", _checked, workspace=workspace)
    return {
        f"{plugin}:{action.__name__}": Added(plugin, action, undo)
        for plugin, steps in found.items()
        for action, undo in steps.items()
    }


def _declared(job: Job) -> dict[str, Added]:
    """From the settings as they are now, so that a running worker follows an edit."""
    workspace = job.services.workspace
    return declared_by(plugins.load(job.settings.plugins, workspace.folder), workspace)


def _checked(steps: Mapping[Action, Action | None]) -> Mapping[Action, Action | None]:
    if not all(map(iscoroutinefunction, [*steps, *filter(None, steps.values())])):
        raise SettlementError("Define each step and each undo with `async def`.")
    if len({action.__name__ for action in steps}) < len(steps):
        raise SettlementError("Two of its steps have one name. Rename one.")
    return steps


def _needed(job: Job, name: str) -> Added:
    if step := _declared(job).get(name):
        return step
    plugin, _, action = name.rpartition(":")
    raise Hold(
        Cause.ERROR,
        f"It needs the step {action!r} of the plug-in {plugin!r}, which is missing. Put that back, "
        "name it in `plugins`, and run the month again.",
    )


async def _call(job: Job, plugin: str, action: Action) -> None:
    """Run a plug-in's step or undo.

    Waits and outages pass through. Any other error holds this bill, and names the plug-in.
    """
    try:
        await action(job)
    except psycopg.OperationalError:  # It may be the plug-in's own database.
        raise Unavailable(f"The plug-in {plugin!r} can't reach a database.") from None
    except (Exception, SystemExit) as error:
        if isinstance(error, Wait | Fenced | ProviderError) and not isinstance(error, Refused):
            raise
        log.debug("The traceback:", exc_info=error)
        raise Hold(Cause.ERROR, plugins.describe(plugin, f"in {action.__name__}", error)) from None


async def _logged(job: Job, event: str) -> list[str]:
    query = "SELECT detail FROM thread_log WHERE thread_id = %(id)s AND event = %(e)s ORDER BY id"
    async with job.claim.database.session() as sql:
        return [row.detail for row in await sql.all(query, id=job.id, e=event)]


async def _log(job: Job, name: str, *events: str) -> None:
    async with job.claim.transaction() as sql:
        for event in events:
            leases.log(sql, job.id, event, detail=name)
