"""Approvals and entitlements: rows that are bound to one exact subject and spent once."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from settlement.ledger.sql import Sql

Status = Literal["undecided", "approved", "rejected", "revoked", "expired", "spent"]


@dataclass(frozen=True)
class Subject:
    """What is being allowed. Change any part, and it is another grant."""

    thread_id: str
    amount_minor: int
    currency: str
    digest: str

    @property
    def grant_id(self) -> str:
        return f"{self.thread_id}/{self.amount_minor}{self.currency}/{self.digest}"


@dataclass(frozen=True)
class Grant:
    status: Status
    question: str
    requested_at: datetime
    decided_by: str | None
    why: str


async def find(sql: Sql, subject: Subject) -> Grant | None:
    row = await sql.one(
        """SELECT CASE WHEN spent_on IS NOT NULL THEN 'spent'
                       WHEN decision = 'approved' AND expires_at <= now() THEN 'expired'
                       ELSE coalesce(decision, 'undecided') END AS status,
                  question, requested_at, decided_by, why
           FROM grants WHERE id = %(id)s""",
        id=subject.grant_id,
    )
    return Grant(**row._asdict()) if row else None


async def request(sql: Sql, subject: Subject, question: str) -> None:
    await sql.run(
        """INSERT INTO grants (id, thread_id, amount_minor, currency, digest, question)
           VALUES (%(id)s, %(thread_id)s, %(amount_minor)s, %(currency)s, %(digest)s, %(question)s)
           ON CONFLICT DO NOTHING""",
        id=subject.grant_id,
        question=question,
        **vars(subject),
    )


async def decide(
    sql: Sql,
    subject: Subject,
    decision: Literal["approved", "rejected"],
    *,
    by: str,
    why: str = "",
    valid_for: timedelta | None = None,
) -> bool:
    """Record a decision, and return whether it was the first.

    Of two decisions at once, exactly one returns True. A lapsed approval is undecided again.
    """
    return bool(
        await sql.run(
            """UPDATE grants SET decision = %(decision)s, decided_by = %(by)s, why = %(why)s,
                   decided_at = now(), expires_at = now() + %(valid_for)s::interval
               WHERE id = %(id)s AND spent_on IS NULL
                 AND (decision IS NULL OR decision = 'revoked'
                      OR decision = 'approved' AND expires_at <= now())""",
            id=subject.grant_id,
            decision=decision,
            by=by,
            why=why,
            valid_for=valid_for,
        )
    )


async def revoke(sql: Sql, subject: Subject, *, by: str, why: str = "") -> bool:
    """Withdraw a decision that has not been acted on."""
    return bool(
        await sql.run(
            """UPDATE grants SET decision = 'revoked', decided_by = %(by)s, why = %(why)s,
                   decided_at = now()
               WHERE id = %(id)s AND spent_on IS NULL AND decision IN ('approved', 'rejected')""",
            id=subject.grant_id,
            by=by,
            why=why,
        )
    )


async def spend(sql: Sql, subject: Subject, on: str) -> bool:
    """Use up an approval, and return whether it was good.

    Call this in the transaction that records the intent. A replay of the same call passes.
    """
    return bool(
        await sql.run(
            """UPDATE grants SET spent_on = %(on)s
               WHERE id = %(id)s AND decision = 'approved'
                 AND (spent_on = %(on)s
                      OR spent_on IS NULL AND coalesce(expires_at > now(), true))""",
            id=subject.grant_id,
            on=on,
        )
    )


async def free(sql: Sql, subject: Subject) -> None:
    """Make a spent grant usable again, once the receiver has definitely rejected the call."""
    await sql.run("UPDATE grants SET spent_on = NULL WHERE id = %(id)s", id=subject.grant_id)
