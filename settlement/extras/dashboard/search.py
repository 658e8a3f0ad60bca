"""Find a customer from whatever they quote: a name, an address, a number or a reference."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from settlement.ledger.sql import Sql
from settlement.reports.status import Filter

_ACCENTS = "[\u0300-\u036f]"
_TWINS = dict(zip("ςıłøđħ’‘ʼ–", "σilodh'''-", strict=True))  # NFKD leaves these as they are.
_GAPS = " -./,'\u200b"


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
    period: str | None


@dataclass(frozen=True)
class Found:
    customers: list[Customer]
    papers: list[Paper]
    references: list[Reference]


def matches(text: str, *, loosely: bool = False) -> str:
    """SQL: whether `text` holds the `terms`, whatever its case and accents.

    `loosely` also passes over spaces and punctuation, which nobody reads out on the telephone. In
    the C locale `lower` knows only ASCII, so the other capitals that matter are spelt out.
    """
    bare = f"regexp_replace(normalize({text}, NFKD), '{_ACCENTS}', '', 'g')"
    folded = f"""CASE WHEN octet_length({text}) = length({text}) THEN lower({text})
        ELSE translate(lower({bare}), %(capitals)s, %(smalls)s) END"""
    if loosely:
        return f"strpos(translate({folded}, %(gaps)s, ''), %(squeezed)s) > 0"
    return f"strpos({folded}, %(wanted)s) > 0"


def parameters(search: str) -> dict[str, str]:
    bare = re.sub(_ACCENTS, "", unicodedata.normalize("NFKD", " ".join(search.split())))
    wanted = bare.lower().translate(str.maketrans(_TWINS))
    twins = _TWINS | {c.upper(): _TWINS.get(c, c) for c in (*_TWINS, *wanted) if not c.isascii()}
    twins = {one: other for one, other in twins.items() if len(one) == 1}
    squeezed = "".join(c for c in wanted if c not in _GAPS)
    return {
        "wanted": wanted,
        "squeezed": squeezed or wanted,
        "gaps": _GAPS if squeezed else "",
        "capitals": "".join(twins),
        "smalls": "".join(twins.values()),
    }


NAME_MATCHES = matches("a.id || ' ' || a.name")
NUMBER_MATCHES = "strpos(translate(lower(number), %(gaps)s, ''), %(squeezed)s) > 0"
_DETAILS_MATCH = matches(
    """concat_ws('|', a.id, a.name, email, array_to_string(cc, '|'), stripe_customer, tax_id,
                 po_number)""",
    loosely=True,
)
_PRINTED = ", ".join(f"printed ->> '{name}'" for name in ("name", "email", "tax_id", "po_number"))

# Reading a document is slow, so only those are read whose account may have changed since.
_UNDER_OLD_DETAILS = f"""
    SELECT number FROM (
        SELECT number, body -> 'customer' AS printed
        FROM accounts a LEFT JOIN imports i ON i.id = a.import_id
            JOIN bills b ON account = a.id JOIN documents d ON bill_id = b.id
        WHERE issued_at < greatest(i.at, (SELECT max(at) FROM imports WHERE undoes IS NOT NULL))
          AND NOT {_DETAILS_MATCH} OFFSET 0) older
    WHERE {matches(f"concat_ws('|', {_PRINTED})", loosely=True)} LIMIT %(most)s"""

_REFERENCES = f"""
    SELECT 'payment' AS kind, reference, amount_minor, bill_id FROM transfers
    WHERE {matches("reference", loosely=True)} AND NOT reversed
  UNION ALL
    SELECT 'payment', intent_id, amount_minor, bill_id FROM payments WHERE intent_id = %(exact)s
  UNION ALL
    SELECT 'ticket', ticket, amount_minor, bill_id FROM refunds
    WHERE {matches("ticket", loosely=True)}
  UNION ALL
    SELECT 'refund', provider_id, (request ->> 'amount_minor')::bigint,
        coalesce((SELECT bill_id FROM refunds WHERE id = thread_id), thread_id)
    FROM effects WHERE starts_with(%(exact)s, 're_') AND provider_id = %(exact)s
  UNION
    SELECT event, cause, amount_minor, bill_id FROM journal
    WHERE cause = %(exact)s AND kind = 'returned'"""

_PAPERS = """SELECT number, kind, issued_on, d.total_minor, currency, bill_id, account, name, period
    FROM {documents} d JOIN bills b ON b.id = bill_id JOIN accounts a ON a.id = account"""


async def search(sql: Sql, words: str, *, most: int) -> Found:
    """In every month and revision. An exact id or number comes first, however many others match."""
    asked = {"most": most, "exact": words.replace("\u200b", "").strip(), **parameters(words)}
    customers = await sql.all(
        f"""SELECT id AS account, name, email FROM (
                (SELECT * FROM accounts a WHERE {_DETAILS_MATCH} ORDER BY id LIMIT %(most)s)
                UNION SELECT * FROM accounts WHERE id = %(exact)s) found
            ORDER BY id <> %(exact)s, id LIMIT %(most)s""",
        **asked,
    )
    numbered = f"""(SELECT * FROM documents WHERE number = ANY(upper(%(exact)s) || ARRAY(
        SELECT number FROM documents WHERE {NUMBER_MATCHES} LIMIT %(most)s
        ) || ARRAY({_UNDER_OLD_DETAILS})))"""
    papers = await sql.all(
        f"""{_PAPERS.format(documents=numbered)}
            ORDER BY lower(number) <> %(wanted)s, number LIMIT %(most)s""",
        **asked,
    )
    references = await sql.all(
        f"""SELECT kind, reference, amount_minor, currency, account, name, period
            FROM ({_REFERENCES} LIMIT %(most)s) found
                JOIN bills b ON b.id = bill_id JOIN accounts a ON a.id = account
          UNION ALL
           (SELECT 'credit', substr(cause, 8), amount_minor, currency, account, name, NULL
            FROM journal JOIN accounts a ON a.id = account
            WHERE kind = 'granted' AND starts_with(cause, 'credit/')
              AND {matches("substr(cause, 8)", loosely=True)} LIMIT %(most)s)
            ORDER BY 1, 2""",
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
    return among + _MATCHES, {"candidates": candidates, **parameters(words)}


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
        **parameters(search),
    )
    return [row.id for row in rows] if len(rows) < most else None
