"""The command line of a changed Settlement. Each fork imports this file, and so is changed too."""

import os
from dataclasses import replace

from settlement.agent import bill
from settlement.cli import main
from settlement.extras.drill.points import Tripwire
from settlement.ledger import saga
from settlement.payments import settle


async def free_licence(job):
    await saga.once(job.claim, "free_licence", lambda sql: sql.run("SELECT 1"))


def exit_politely(tripwire):
    tripwire.mark.touch()
    os._exit(0)


async def lose_the_mail(job):
    async with job.claim.transaction() as sql:
        await sql.run("UPDATE messages SET status = 'sent' WHERE thread_id = %(id)s", id=job.id)


match os.environ["RIG"]:
    case "new compensation":
        bill.STEPS[0] = replace(bill.STEPS[0], undo=free_licence)
    case "no invoice points":
        settle.reach = lambda *_: None
    case "polite exit":
        Tripwire._strike = exit_politely
    case "lost mail":
        bill.deliver = lose_the_mail

if __name__ == "__main__":
    main()
