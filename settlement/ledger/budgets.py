"""Bounds that stay spent. Each is a total in a row, raised before the spending it pays for."""

from settlement.ledger.leases import Claim
from settlement.ledger.pauses import Hold
from settlement.ledger.sql import Sql


class BudgetSpent(Hold):
    """The cause of the hold is `name`, the setting that bounds it."""

    def __init__(self, name: str, cap: object) -> None:
        super().__init__(name, f"The budget {name} ({cap}) is used up.")


def spend(
    sql: Sql, name: str, scope: str, *, cap: int | None, amount: int = 1, shown: str = ""
) -> None:
    """Spend all of `amount`, or fail the transaction. Racing callers queue on the row."""
    sql.queue(
        """INSERT INTO budgets AS b (name, scope, spent)
           SELECT %(name)s, %(scope)s, %(amount)s::bigint
           WHERE coalesce(%(amount)s::bigint <= %(cap)s::bigint, true)
           ON CONFLICT (name, scope) DO UPDATE SET spent = b.spent + excluded.spent
           WHERE coalesce(b.spent + excluded.spent <= %(cap)s::bigint, true)""",
        or_else=BudgetSpent(name, shown or cap),
        name=name,
        scope=scope,
        amount=amount,
        cap=cap,
    )


async def give_back(sql: Sql, name: str, scope: str) -> None:
    """Return one unit to a budget, for a call that the receiver certainly turned away."""
    await sql.run(
        """UPDATE budgets SET spent = greatest(spent - 1, 0)
           WHERE name = %(name)s AND scope = %(scope)s""",
        name=name,
        scope=scope,
    )


async def spend_step(claim: Claim, node: str, *, cap: int) -> None:
    """Pay for one run of a node. Unlike `recursion_limit`, a resume doesn't hand this back.

    The step is written with the node's first transaction, which comes before any call it makes.
    """
    if claim.unpaid_step:  # The last node wrote nothing.
        async with claim.transaction():
            pass
    if claim.steps < cap:
        claim.steps, claim.unpaid_step = claim.steps + 1, node
        return
    async with claim.transaction() as sql:
        # Or a node that loops would seem parked, and each resume would get a free look at it.
        await sql.run(
            "UPDATE threads SET node = nullif(node, %(node)s) WHERE id = %(id)s",
            id=claim.thread_id,
            node=node,
        )
    raise BudgetSpent("steps_per_thread", cap)


async def reset(sql: Sql, name: str, scope: str) -> None:
    await sql.run(
        "UPDATE budgets SET spent = 0 WHERE name = %(name)s AND scope = %(scope)s",
        name=name,
        scope=scope,
    )


async def reset_thread(sql: Sql, thread_id: str) -> None:
    """Give a thread its steps, its entries, its time and the budgets scoped to it again."""
    await sql.run(
        "UPDATE threads SET steps = 0, entries = 0, clock_started_at = now() WHERE id = %(id)s",
        id=thread_id,
    )
    await sql.run("UPDATE budgets SET spent = 0 WHERE scope = %(id)s", id=thread_id)
