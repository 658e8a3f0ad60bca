"""DBOS, with each effect in a step and the order as the workflow's id. Argument: a safeguard."""

import sys

from dbos import DBOS, SetWorkflowID
from shop import DATABASE_URL, ORDER, steps

charge, send_receipt = steps(sys.argv[1])

DBOS(config={"name": "matrix", "system_database_url": DATABASE_URL, "run_admin_server": False})


@DBOS.step()
def pay(order: str) -> str:
    return charge(order)


@DBOS.step()
def tell(order: str) -> str:
    return send_receipt(order)


@DBOS.workflow()
def job(order: str) -> None:
    pay(order)
    tell(order)


DBOS.launch()  # This recovers a workflow that was cut off. The same id then waits for its result.
with SetWorkflowID(ORDER):
    DBOS.start_workflow(job, ORDER).get_result()
