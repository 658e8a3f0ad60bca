"""Find a customer from whatever they quote: a name, an address, a number or a reference."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from settlement.ledger.sql import Sql
from settlement.reports.status import Filter

_ACCENTS = "[\u0300-\u036f]"


class Customer(NamedTuple):
    account: str
    name: str
    email: str


class Paper(NamedTuple):
    """A line about an invoice or a credit note."""

    number: str
    kind: str
    issued_on: date
    total_minor: int
    currency: str
    bill_id: str
    account: str
    name: str
    period: str


class Reference(NamedTuple):
    kind: str
    reference: str
    amount_minor: int | None
    currency: str
    account: str
    name: str
    period: str


@dataclass(frozen=True)
class Found:
    customers: list[Customer]
    papers: list[Paper]
    references: list[Reference]


def matches(text: str) -> str:
    """SQL: whether `text` holds the `terms`, whatever its case and accents.

    In the C locale `lower` knows only ASCII, so the other capitals that matter are spelt out.
    """
    bare = f"regexp_replace(normalize({text}, NFKD), '{_ACCENTS}', '', 'g')"
    return f"""strpos(CASE WHEN octet_length({text}) = length({text}) THEN lower({text})
        ELSE translate(lower({bare}), %(capitals)s, %(smalls)s) END, %(wanted)s) > 0"""


def terms(search: str) -> dict[str, str]:
    bare = re.sub(_ACCENTS, "", unicodedata.normalize("NFKD", " ".join(search.split())))
    twins = {"ς": "σ", "ı": "i"}
    wanted = bare.lower().translate(str.maketrans(twins))
    twins |= {c.upper(): c for c in wanted if not c.isascii() and len(c.upper()) == 1}
    return {"wanted": wanted, "capitals": "".join(twins), "smalls": "".join(twins.values())}


NAME_MATCHES = matches("a.id || ' ' || a.name")
NUMBER_MATCHES = "strpos(lower(number), %(wanted)s) > 0"

_PAPERS = """SELECT number, kind, issued_on, d.total_minor, currency, bill_id, account, name, period
    FROM {documents} d JOIN bills b ON b.id = bill_id JOIN accounts a ON a.id = account"""


async def search(sql: Sql, words: str, *, most: int) -> Found:
    """In every month and revision. An exact id or number comes first, however many others match."""
    asked = {"most": most, "exact": words.strip(), **terms(words)}
    customers = await sql.all(
        f"""SELECT id AS account, name, email FROM (
                (SELECT * FROM accounts a
                 WHERE {NAME_MATCHES} OR strpos(lower(email), lower(%(exact)s)) > 0
                    OR %(exact)s IN (stripe_customer, tax_id, po_number)
                 ORDER BY id LIMIT %(most)s)
                UNION SELECT * FROM accounts WHERE id = %(exact)s) found
            ORDER BY id <> %(exact)s, id LIMIT %(most)s""",
        **asked,
    )
    numbered = f"""(SELECT * FROM documents WHERE number = ANY(upper(%(exact)s) || ARRAY(
        SELECT number FROM documents WHERE {NUMBER_MATCHES} LIMIT %(most)s)))"""
    papers = await sql.all(
        f"""{_PAPERS.format(documents=numbered)}
            ORDER BY lower(number) <> %(wanted)s, number LIMIT %(most)s""",
        **asked,
    )
    references = await sql.all(
        f"""SELECT kind, reference, amount_minor, currency, account, name, period FROM (
                SELECT 'payment' AS kind, reference, amount_minor, bill_id FROM transfers
                WHERE {matches("reference")} AND NOT reversed
              UNION ALL
                SELECT 'payment', intent_id, amount_minor, bill_id FROM payments
                WHERE intent_id = %(exact)s
              UNION ALL
                SELECT 'ticket', ticket, amount_minor, bill_id FROM refunds
                WHERE {matches("ticket")}
              LIMIT %(most)s) found
            JOIN bills b ON b.id = bill_id JOIN accounts a ON a.id = account ORDER BY 1, 2""",
        **asked,
    )
    return Found(
        [Customer(**row._asdict()) for row in customers],
        [Paper(**row._asdict()) for row in papers],
        [Reference(**row._asdict()) for row in references],
    )


async def papers(sql: Sql, account: str, period: str | None = None) -> list[Paper]:
    """Those of cancelled revisions too, in the order of issue."""
    rows = await sql.all(
        f"""{_PAPERS.format(documents="documents")}
            WHERE account = %(account)s AND coalesce(period = %(period)s::text, true)
            ORDER BY issued_at, kind""",
        account=account,
        period=period,
    )
    return [Paper(**row._asdict()) for row in rows]


_MATCHES = f"""({NAME_MATCHES} OR EXISTS (
    SELECT FROM bills r JOIN documents ON bill_id = r.id
    WHERE (r.account, r.period) = (b.account, b.period) AND {NUMBER_MATCHES} OFFSET 0))"""


async def bills_matching(sql: Sql, words: str) -> Filter:
    """Narrow a month's bills to those whose account or documents have these words."""
    candidates = await _few_candidates(sql, words)
    among = "" if candidates is None else "b.account = ANY(%(candidates)s) AND "
    return among + _MATCHES, {"candidates": candidates, **terms(words)}


async def _few_candidates(sql: Sql, search: str, most: int = 1000) -> list[str] | None:
    """The accounts that could match, or None if so many do that a page fills quickly anyway.

    Names and numbers are much less to read than a month of bills.
    """
    rows = await sql.all(
        f"""SELECT id FROM accounts a WHERE {NAME_MATCHES}
            UNION ALL
            SELECT account FROM documents d JOIN bills b ON b.id = d.bill_id
            WHERE number = ANY(ARRAY(
                SELECT number FROM documents WHERE {NUMBER_MATCHES} LIMIT %(most)s))
            LIMIT %(most)s""",
        most=most,
        **terms(search),
    )
    return [row.id for row in rows] if len(rows) < most else None
