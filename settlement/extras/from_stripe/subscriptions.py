"""`import subscriptions --from-stripe`: read everything, and then store it in one transaction."""

from collections import defaultdict
from datetime import date
from zoneinfo import ZoneInfo

from psycopg import Rollback

from settlement.accounts import accounts, agreements, changes, imports
from settlement.accounts.accounts import Account
from settlement.accounts.agreements import Subscription as Row
from settlement.billing.periods import Period
from settlement.config import Settings, Workspace
from settlement.errors import SettlementError
from settlement.extras.from_stripe import api, comparison
from settlement.extras.from_stripe.api import Snapshot
from settlement.extras.from_stripe.contracts import Contract, Translator
from settlement.extras.from_stripe.objects import OVER, NotCarried, Subscription, day_of
from settlement.extras.from_stripe.plans import Plans
from settlement.extras.from_stripe.storing import Store
from settlement.gate import Signature
from settlement.importing import effects
from settlement.importing.batch import Progress
from settlement.importing.comparison import by_account
from settlement.importing.options import Options
from settlement.importing.report import Report, listed
from settlement.ledger.sql import Database, Sql

_LEFT = "These stay at Stripe, and Settlement won't bill or credit them:"


async def import_subscriptions(
    database: Database,
    workspace: Workspace,
    options: Options,
    on_progress: Progress,
    signature: Signature,
) -> Report:
    settings = workspace.settings
    if not settings.first_period:
        raise SettlementError(
            "Settlement needs to know when it takes over. At the top of settlement.toml, add "
            'the first month that is its own, like first_period = "2026-10".'
        )
    if options.columns or options.defaults:
        raise SettlementError("--map and --default are for files and accounts. Leave them out.")
    stripe = await _read(database, workspace)
    move = Move(settings, options, stripe, Period.parse(settings.first_period).first_day)
    async with database.long_transaction() as sql:
        await move.store(sql, signature)
        if options.dry_run:
            raise Rollback
    return move.report


async def _read(database: Database, workspace: Workspace) -> Snapshot:
    async with database.session() as sql:
        imported = {row[0] for row in await sql.all("SELECT subscription FROM subscriptions")}
    whole, keys = Snapshot(), api.key_names(workspace)
    for key_name in keys:
        async with api.connect(workspace, database, key_name) as billing:
            found = await billing.snapshot(imported)
        whole.add(found)
    if not whole.subscriptions:
        named = " and ".join(keys)
        raise SettlementError(f"Stripe has no subscriptions. Check {named}: is it a test key?")
    return whole


class Move:
    """One import. A customer comes whole or not at all."""

    def __init__(
        self, settings: Settings, options: Options, stripe: Snapshot, ours_from: date
    ) -> None:
        self._settings, self._options, self._stripe = settings, options, stripe
        self._ours_from = ours_from
        self._plans = Plans(settings.plans, stripe.meters)
        self._refused: dict[str, str] = {}
        self._only_lack_plans: set[str] = set()
        self._remarks = defaultdict[str, list[str]](list)
        self.report = Report("subscriptions", "Stripe", options.dry_run)

    async def store(self, sql: Sql, signature: Signature) -> None:
        report, stripe = self.report, self._stripe
        await imports.take_turn(sql)
        earlier = await changes.outstanding(sql)
        owners = defaultdict[str | None, list[Account]](list)
        for account in (await accounts.load_all(sql)).values():
            owners[account.stripe_customer].append(account)
        store = Store(sql, self._settings, report, signature)
        contracts = await self._contracts(sql, store, owners)
        await store.contracts(contracts)
        payers = {}
        for customer in {*(e.customer or "" for e in stripe.unpaid), *stripe.with_balances}:
            try:
                payers[customer] = self._owner(owners[customer])
            except NotCarried as problem:
                self._refused.setdefault(customer, f"it has a balance, but {problem}")
        payers = {name: each for name, each in payers.items() if name not in self._refused}
        self._refused |= await store.balances(stripe, payers, passed_over=set(self._refused))
        self._refuse_unless_skipping()

        if found := await effects.corrections(sql, self._settings, earlier):
            report.notices.append(f"{effects.HEADING}\n{listed(found)}")
        self._remarks[_LEFT] = stripe.leftovers
        report.notices += [_section(*pair) for pair in self._remarks.items() if pair[1]]
        sections = await comparison.sections(sql, self._settings, contracts, stripe)
        report.notices += [_section(*pair) for pair in sections.items() if pair[1]]

    async def _contracts(
        self, sql: Sql, store: Store, owners: dict[str | None, list[Account]]
    ) -> list[Contract]:
        names = [each.id for group in owners.values() for each in group]
        stored = by_account(await agreements.load(sql, Row, names))
        imported = {row.subscription for rows in stored.values() for row in rows}
        by_customer = defaultdict[str, list[Subscription]](list)
        for each in self._stripe.subscriptions:
            if each.name in imported or not self._is_skipped(each):
                by_customer[each.customer].append(each)
        translator = Translator(self._settings, self._options, self._plans, self._ours_from)
        contracts = []
        for name, subscriptions in by_customer.items():
            try:
                account = self._owner(owners[name])
                if not (customer := self._stripe.customers.get(name)):
                    raise NotCarried("the customer has been deleted at Stripe")
                found = translator.contract(account, customer, subscriptions, stored[account.id])
                if lacking := {row.plan for row in found.rows} - self._settings.plans.keys():
                    self._only_lack_plans.add(name)
                    raise NotCarried(f"settlement.toml lacks {' and '.join(sorted(lacking))}")
                await store.weigh_discounts(found, self._options)
            except NotCarried as problem:
                self._refused[name] = str(problem)
                continue
            contracts.append(found)
            for topic, detail in found.remarks:
                self._remarks[topic].append(f"{account.id}: {detail}")
        return contracts

    def _is_skipped(self, own: Subscription) -> bool:
        if own.status not in (*OVER, "incomplete"):
            return False
        self.report.skipped += 1
        topic = "These are cancelled or never began at Stripe, so they won't be billed:"
        if day_of(own.renews_at, ZoneInfo("UTC")) >= self._ours_from:
            self._remarks[topic].append(f"{own.customer}: {own.id}, {own.status}")
        return True

    def _owner(self, found: list[Account]) -> Account:
        if not found:
            raise NotCarried("it has no account; run `settlement import accounts --from-stripe`")
        if len(found) > 1:
            raise NotCarried(f"it is both {found[0].id} and {found[1].id}; import it from a file")
        if found[0].seller not in self._settings.sellers:
            raise NotCarried(f"its seller {found[0].seller} is not in settlement.toml; add it")
        return found[0]

    def _refuse_unless_skipping(self) -> None:
        self.report.rejected, is_skipping = len(self._refused), self._options.skip_invalid
        # The offer speaks for those that only lack a plan, unless they are being left behind.
        named = self._refused.keys() - (set() if is_skipping else self._only_lack_plans)
        parts = []
        if named:
            lines = [f"{self._whose(name)}: {self._refused[name]}" for name in sorted(named)]
            parts.append(_section("These can't be carried over:", lines))
        if named and not is_skipping:
            parts.append("Put them right, or add --skip-invalid to import the rest.")
        if offer := self._plans.offer():
            parts.append(f"Add these plans to settlement.toml, and import again:\n\n{offer}")
        if self._refused and not is_skipping:
            raise SettlementError("\n".join(["Nothing was imported from Stripe.", *parts]))
        self.report.notices += parts

    def _whose(self, name: str) -> str:
        customer = self._stripe.customers.get(name)
        return f"{name} ({customer.name})" if customer and customer.name else name


def _section(heading: str, lines: list[str]) -> str:
    """All of them, since each is somebody's bill."""
    return "\n  ".join([heading, *lines])
