"""Store what came from Stripe. Each kind of row is an import of its own, which can be undone."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date, datetime
from zoneinfo import ZoneInfo

from settlement.accounts import accounts, agreements, imports
from settlement.accounts.accounts import Account
from settlement.accounts.agreements import Adjustment, Subscription
from settlement.billing.money import CURRENCIES
from settlement.config import Settings
from settlement.extras.balances.balances import CREDIT, Balance, Conflict, Opening
from settlement.extras.from_stripe.api import Snapshot
from settlement.extras.from_stripe.contracts import COUPONS_LEFT, Contract
from settlement.extras.from_stripe.objects import NotCarried, day_of
from settlement.gate import Signature
from settlement.importing.options import Options
from settlement.importing.report import Change, Report, differences
from settlement.ledger.sql import Sql

_FILE = "Stripe"
_OURS = f"SELECT id FROM imports WHERE file_name = '{_FILE}' AND undoes IS NULL"
_STILL_OPEN = f"""
    SELECT account, number FROM bills b JOIN documents d ON d.bill_id = b.id
    WHERE last_import IN ({_OURS} AND kind = 'balances') AND series = '' AND state = 'invoiced'
  UNION ALL
    SELECT account, regexp_replace(cause, '.*/', '') FROM journal j
    WHERE event = '{CREDIT}' AND amount_minor > 0
      AND split_part(cause, '/', 2) IN (SELECT id::text FROM ({_OURS}) ours)
      AND NOT EXISTS (SELECT FROM journal WHERE cause = 'undone/' || j.cause)"""


class Store:
    """Use it within one transaction."""

    def __init__(self, sql: Sql, settings: Settings, report: Report, signature: Signature) -> None:
        self._sql, self._settings, self._signature = sql, settings, signature
        self._report = report
        self._old_discounts: dict[Adjustment, int] = {}
        self._new_discounts: list[Adjustment] = []

    async def weigh_discounts(self, contract: Contract, options: Options) -> None:
        """Stripe's take the place of those that it gave before, until we first invoice."""
        sql, account = self._sql, contract.account.id
        if contract.discounts is None:
            return
        stored = await agreements.load(sql, Adjustment, [account])
        query = "SELECT FROM items WHERE account = %(a)s AND source = 'document' LIMIT 1"
        if await sql.run(query, a=account):
            if unknown := [each for each in contract.discounts if each not in stored]:
                contract.remarks.append((COUPONS_LEFT, unknown[0].reason))
            return
        query = f"SELECT id FROM adjustments WHERE account = %(a)s AND import_id IN ({_OURS})"
        given = {row.id for row in await sql.all(query, a=account)}
        new = [each for each in contract.discounts if each not in stored]
        for other in (each for each, id in stored.items() if id not in given):
            if options.overlap != "add" and any(map(other.competes_with, new)):
                if "discounts" in options.ignore:
                    return
                reason = f"its coupon may be the same as {other}; add --add if both count"
                raise NotCarried(reason, "discounts")
        self._new_discounts += new
        self._old_discounts |= {
            each: id
            for each, id in stored.items()
            if id in given and each not in contract.discounts
        }

    async def contracts(self, contracts: Sequence[Contract]) -> None:
        sql, report = self._sql, self._report
        stored = await agreements.load(sql, Subscription, [e.account.id for e in contracts])
        rows = [row for each in contracts for row in each.rows]
        new = [row for row in rows if row not in stored]
        old = [row for each in contracts for row in each.dropped]
        names = {(row.account, row.subscription) for row in old}
        report.updated = sum((row.account, row.subscription) in names for row in new)
        report.new, report.duplicate = len(new) - report.updated, len(rows) - len(new)
        report.removed = len(old) - report.updated
        for row in new:
            is_update = (row.account, row.subscription) in names
            what = f"{row}, billed through {row.billed_through}"
            report.changes.append(Change("updated" if is_update else "new", what))
        names -= {(row.account, row.subscription) for row in new}
        report.changes += [Change("removed", str(r)) for r in old if r.key[:2] in names]
        if new or old:
            import_id = await self._begin("subscriptions", len(new))
            await agreements.replace(sql, Subscription, [stored[r] for r in old], new, import_id)
            report.id = None if report.dry_run else import_id

        if (added := self._new_discounts) or self._old_discounts:
            import_id = await self._begin("adjustments", len(added))
            gone = self._old_discounts
            await agreements.replace(sql, Adjustment, list(gone.values()), added, import_id)
            self._tell("Discounts", import_id, [*added, *(f"removed: {each}" for each in gone)])

        before = await accounts.load_all(sql)
        if changed := [e.account for e in contracts if e.account != before[e.account.id]]:
            import_id = await self._begin("accounts", len(changed))
            await accounts.save(sql, changed, import_id)
            lines = [f"{e.id}: {differences(before[e.id]._asdict(), e._asdict())}" for e in changed]
            self._tell("Ways to pay", import_id, lines)

    async def balances(
        self, stripe: Snapshot, payers: Mapping[str, Account], passed_over: Collection[str]
    ) -> dict[str, str]:
        """Return why any customer's can't be stored."""
        sql, refused, added = self._sql, dict[str, str](), []
        still_open = {(row.account, row.number) for row in await sql.all(_STILL_OPEN)}
        # A balance has no date at Stripe, and needs the same one each time that it is imported.
        first = await sql.one(f"SELECT min(at), now() FROM imports WHERE id IN ({_OURS})")
        await sql.run("SAVEPOINT balances")
        import_id = await self._begin("balances", 0)
        opening = Opening(sql, self._settings, import_id, self._signature)
        for customer, balance in self._balances(stripe, payers, first.min or first.now):
            still_open.discard((balance.account, balance.number))
            try:
                if balance.currency not in CURRENCIES:
                    raise Conflict(
                        f"Settlement doesn't bill in {balance.currency or 'its currency'}"
                    )
                added += [balance] * await opening.add(balance)
            except Conflict as conflict:
                refused[customer] = f"{balance.number} can't be brought in: {conflict}"
        if added:
            await imports.finish(sql, import_id, len(added), 0)
            self._tell("Unpaid invoices and credit", import_id, [*added, opening.summary()])
        else:
            await sql.run("ROLLBACK TO SAVEPOINT balances")
        if opening.owed:
            self._report.notices.append(
                "Settlement never charges a card for an old invoice, but it sends reminders. "
                "Stripe may go on collecting it: if it is paid there, use `record-payment` here."
            )
        left = {
            e.id
            for e in (await accounts.load_all(sql)).values()
            if e.stripe_customer in passed_over
        }
        if gone := sorted(f"{name}: {number}" for name, number in still_open if name not in left):
            heading = (
                "These came from Stripe, which no longer has them. If one was paid or used there, "
                "use `record-payment`, or undo its import and import again:"
            )
            self._report.notices.append("\n  ".join([heading, *gone]))
        return refused

    def _balances(
        self, stripe: Snapshot, payers: Mapping[str, Account], imported_at: datetime
    ) -> Iterator[tuple[str, Balance]]:
        def day(account: Account, timestamp: float) -> date:
            zone = account.timezone or self._settings.sellers[account.seller].timezone
            return day_of(int(timestamp), ZoneInfo(zone))

        for each in reversed(stripe.unpaid):
            if (account := payers.get(each.customer or "")) and each.amount_remaining:
                issued = day(account, each.effective_at or each.created)
                due = max(issued, day(account, each.due_date)) if each.due_date else issued
                number, currency = each.number or each.id, each.currency.upper()
                owed = Balance(account.id, number, issued, currency, each.amount_remaining, due)
                yield each.customer or "", owed
        for name, account in sorted(payers.items()):
            customer, dated = stripe.customers.get(name), day(account, imported_at.timestamp())
            for currency, owed_minor in customer.owed_minor.items() if customer else ():
                yield name, Balance(account.id, f"{name}-{currency}", dated, currency, owed_minor)

    async def _begin(self, kind: str, rows: int) -> int:
        import_id = await imports.begin(self._sql, kind, _FILE, "")
        await imports.finish(self._sql, import_id, rows, 0)
        return import_id

    def _tell(self, what: str, import_id: int, lines: Sequence[object]) -> None:
        undo = "" if self._report.dry_run else f" (to take them back: undo-import {import_id})"
        self._report.notices.append("\n  ".join([f"{what}{undo}:", *map(str, lines)]))
