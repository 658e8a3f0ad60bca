"""Bring the books up to date with Stripe, and then compare the two balances."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from providers.contracts import Balances
from settlement import wiring
from settlement.billing.money import CURRENCIES, spoken
from settlement.config import Settings, Workspace
from settlement.extras.payouts import booking, transactions
from settlement.ledger.sql import Database, Sql

_TRIES = 3  # For a balance that moves while its transactions are being read.


@dataclass(frozen=True)
class Comparison:
    sellers: list[str]
    currency: str
    stripe_minor: int
    books_minor: int
    unlisted_minor: int
    """Payments that are in the books, and that Stripe hasn't yet put in its balance."""

    @property
    def problem(self) -> str:
        if self.stripe_minor == self.books_minor - self.unlisted_minor:
            return ""
        return (
            f"Stripe's balance is {spoken(self.stripe_minor, self.currency)}, and the books have "
            f"{spoken(self.books_minor, self.currency)}. If bills were being paid, run this again. "
            "Otherwise check that the key is for the right Stripe account."
        )


@dataclass
class Outcome:
    new: int = 0
    """The number of transactions that hadn't been seen before."""
    comparisons: list[Comparison] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


async def catch_up(workspace: Workspace, database: Database, only: str | None = None) -> Outcome:
    """Sellers that share a key share a balance, so `only` brings the others with it."""
    async with database.session() as sql:
        key_names = await wiring.stripe_keys(workspace, sql)
    by_key, outcome = defaultdict(list), Outcome()
    for seller, key in key_names.items():
        if only is None or key == key_names.get(only):
            by_key[key].append(seller)
    balances = {}
    wanted = {sellers[0]: key for key, sellers in by_key.items()}
    async with wiring.payments_by_key(workspace, database, wanted) as providers:
        for seller, key in wanted.items():
            if not isinstance(provider := providers[seller], Balances):
                outcome.warnings.append(f"The payment provider of {seller} lists no fees.")
                continue
            balances[key] = await provider.balance()
            for _ in range(_TRIES):
                outcome.new += await transactions.fetch(
                    database, workspace.settings, provider, key, by_key[key]
                )
                before, balances[key] = balances[key], await provider.balance()
                if before == balances[key]:
                    break
    async with database.transaction() as sql:
        await transactions.match_bank_lines(sql)
    await booking.book(database, workspace.settings)
    for key, balance in balances.items():
        async with database.transaction() as sql:
            outcome.comparisons += await _compare(sql, workspace.settings, key, balance)
        outcome.warnings += [
            f"Stripe holds {code} too, which isn't supported, and is left out of the books."
            for code in sorted(balance.keys() - CURRENCIES.keys())
        ]
    return outcome


async def _compare(
    sql: Sql, settings: Settings, key: str, balance: Mapping[str, int]
) -> list[Comparison]:
    """The result is kept for `close`."""
    # Two keys may open one account.
    query = "SELECT DISTINCT seller FROM balance_transactions WHERE %(key)s = ANY(keys)"
    listed = {row.seller for row in await sql.all(query, key=key)}
    named = {name for name, seller in settings.sellers.items() if seller.stripe_key_env == key}
    sellers = sorted(listed | named)
    rows = await sql.all(
        """SELECT currency, sum(minor)::bigint AS books,
                  coalesce(sum(minor) FILTER (WHERE is_unlisted), 0)::bigint AS unlisted
           FROM (SELECT currency, CASE debit WHEN 'stripe' THEN 1 ELSE -1 END * j.amount_minor
                            AS minor,
                        j.at > now() - interval '1 day' AND intent_id IS NOT NULL AND NOT EXISTS (
                            SELECT FROM balance_transactions WHERE subject = intent_id)
                            AS is_unlisted
                 FROM journal j LEFT JOIN payments USING (bill_id)
                 WHERE seller = ANY(%(sellers)s::text[]) AND 'stripe' IN (debit, credit)) entries
           GROUP BY 1""",
        sellers=sellers,
    )
    books = {row.currency: (row.books, row.unlisted) for row in rows if row.books}
    found = [
        Comparison(sellers, code, balance.get(code, 0), *books.get(code, (0, 0)))
        for code in sorted(books.keys() | balance.keys() & CURRENCIES.keys())
    ]
    problems = [each.problem for each in found if each.problem]
    if not problems and any(each.unlisted_minor for each in found):
        problems.append("Stripe has yet to show some payments in its balance, and their fees.")
    sql.queue(
        """INSERT INTO balance_checks (seller, problem)
           SELECT unnest(%(sellers)s::text[]), %(problem)s
           ON CONFLICT (seller) DO UPDATE SET at = excluded.at, problem = excluded.problem""",
        sellers=sellers,
        problem=" ".join(problems),
    )
    return found
