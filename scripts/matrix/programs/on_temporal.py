"""Temporal, with each effect in an activity and the order as the workflow's id.

Argument: a safeguard. The worker is in this process, so it is what gets killed. The timeouts are
short only so that a takeover is quick.
"""

import asyncio
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

from shop import ORDER, steps
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

charge, send_receipt = steps(sys.argv[1])
SOON = timedelta(seconds=3)


@activity.defn
def pay(order: str) -> str:
    return charge(order)


@activity.defn
def tell(order: str) -> str:
    return send_receipt(order)


@workflow.defn
class Job:
    @workflow.run
    async def run(self, order: str) -> None:
        await workflow.execute_activity(pay, order, start_to_close_timeout=SOON)
        await workflow.execute_activity(tell, order, start_to_close_timeout=SOON)


async def main() -> None:
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"])
    async with Worker(
        client,
        task_queue=ORDER,
        workflows=[Job],
        activities=[pay, tell],
        activity_executor=ThreadPoolExecutor(100),
        workflow_runner=UnsandboxedWorkflowRunner(),  # The sandbox would run this script again.
        max_cached_workflows=0,  # So that no task waits for the worker that was killed.
    ):
        with suppress(WorkflowAlreadyStartedError):
            await client.start_workflow(
                Job.run,
                ORDER,
                id=ORDER,
                task_queue=ORDER,
                task_timeout=SOON,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            )
        await client.get_workflow_handle(ORDER).result()


asyncio.run(main())
