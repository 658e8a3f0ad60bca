"""Check and store accounts. A row for a stored account changes only the columns that it has."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

from settlement.accounts import accounts
from settlement.accounts.accounts import Account
from settlement.billing.parties import Customer
from settlement.billing.wording import quoted
from settlement.config import Settings
from settlement.importing import account_cells
from settlement.importing.batch import Batch
from settlement.importing.formats.table import Record
from settlement.importing.report import Change, differences, listed
from settlement.importing.rows import Invalid, Row
from settlement.ledger import leases

_NEEDED = ("name", "email", "address", "country")
_BLANK = Account("", "", "", "", "", None, None, None, "", None, None, None)
# Mail goes to the address that the account has when it is sent.
_DRAFTED_WITH = [name for name in Customer.model_fields if name != "email"]
_BY_COUNTRY = "No column names a seller, so these got the one in their own country:"


async def store(batch: Batch, check: Callable[[Row, Account], Account] = lambda _, a: a) -> None:
    """`check` has the last word on each account, and may raise Invalid."""
    sql, report = batch.sql, batch.report
    stored = await accounts.load_all(sql)
    # Bills are cut into days by Postgres, so it must know the zone too.
    zones = {row.name for row in await sql.all("SELECT name FROM pg_timezone_names")}
    reader = Reader(batch.settings, stored, zones)
    found = _agreed(batch, batch.read_all(lambda row: check(row, reader.read(row))))
    changed = [account for account in found if stored.get(account.id) != account]
    report.updated = sum(account.id in stored for account in changed)
    report.new = len(changed) - report.updated
    report.duplicate += len(found) - len(changed)
    report.changes = [_change(stored.get(account.id), account) for account in changed]
    if batch.options.overlap == "replace":
        report.notices.append("--replace removes no account. To stop billing one, end its plan.")
    _tell_of_twins(batch, (stored | {account.id: account for account in found}).values(), found)
    if changed:
        await accounts.save(sql, changed, batch.id)
        await batch.refresh_statistics("accounts")
        await _wake_bills(batch, {account.id: account for account in changed})


class Reader:
    def __init__(self, settings: Settings, stored: Mapping[str, Account], zones: set[str]) -> None:
        self._sellers = settings.sellers
        self._stored = stored
        self._by_customer = _grouped(stored.values(), lambda account: account.stripe_customer)
        self._readers = account_cells.readers(settings.sellers, zones)

    def read(self, row: Row) -> Account:
        name = row.text("account", 64)
        before = self._stored.get(name) or self._of_customer(name)
        given = [column for column in self._readers if _gives(row, column, before)]
        if not before and (lacking := [column for column in _NEEDED if not row.has(column)]):
            fix = f"add what is missing, or name it like --map {lacking[0]}=HEADING"
            if row.record.layout.from_a_system:
                fix = "export the customers again, with all columns"
            needs = f"a new account needs {', '.join(lacking)}"
            raise Invalid("account", f"{quoted(name)} is not stored, and {needs}; {fix}")
        details = {column: self._readers[column](row) for column in given}
        account = (before or _BLANK._replace(id=name))._replace(**details)
        if not before or _place(account) != _place(before):
            account = account_cells.for_its_country(row, account)
        if account.collection == "automatic" and not account.stripe_customer:
            raise Invalid("stripe_customer", "it has none; give one, or set collection to invoice")
        if account.sez and account.country != "IN":
            raise Invalid("sez", "only India has these special economic zones; say no")
        if before:
            return _without_stale_ids(before, account, given)
        return account._replace(seller=account.seller or self._seller(row, account))

    def _of_customer(self, name: str) -> Account | None:
        """Stripe's own export knows an account only by its customer."""
        match self._by_customer.get(name, []):
            case [first, second, *_]:
                both = f"the Stripe customer of both {first.id} and {second.id}"
                raise Invalid("account", f"{quoted(name)} is {both}; name the account")
            case [account]:
                return account
        return None

    def _seller(self, row: Row, account: Account) -> str:
        if len(self._sellers) == 1:
            return next(iter(self._sellers))
        local = [name for name, each in self._sellers.items() if each.country == account.country]
        if len(local) != 1:
            choices = " or ".join(self._sellers)
            raise Invalid(
                "seller", f"it could be {choices}; add a column, or --default seller=NAME"
            )
        row.remark(_BY_COUNTRY, f"{account.id}, {local[0]}")
        return local[0]


def _gives(row: Row, column: str, before: Account | None) -> bool:
    if before and row.record.layout.from_a_system:  # What Stripe doesn't know, it doesn't clear.
        return bool(row.written.get(column))
    return row.has(column)


def _place(account: Account) -> tuple[str | None, ...]:
    return account.country, account.state, account.tax_id


def _without_stale_ids(before: Account, account: Account, given: Collection[str]) -> Account:
    """A payment method belongs to one customer, and a mandate to one method."""
    moved = account.stripe_customer != before.stripe_customer
    if moved and "payment_method" not in given:
        account = account._replace(payment_method=None)
    if (moved or account.payment_method != before.payment_method) and "mandate" not in given:
        return account._replace(mandate=None)
    methods = {account.payment_method, before.payment_method} - {None}
    if len(methods) == 2 and account.mandate and account.mandate == before.mandate:
        raise Invalid("mandate", "it is the old payment method's; give the new one's, or empty it")
    return account


def _agreed(batch: Batch, found: list[tuple[Record, Account]]) -> list[Account]:
    """Each account once. Rows that disagree are all rejected: either could be the right one."""
    versions = defaultdict[str, list[tuple[Record, Account]]](list)
    for record, account in found:
        versions[account.id].append((record, account))
    agreed = []
    for rows in versions.values():
        first_record, first = rows[0]
        rival = next((record for record, account in rows if account != first), None)
        if rival is None:
            agreed.append(first)
            batch.report.duplicate += len(rows) - 1
            continue
        for record, account in rows:
            other = rival if account == first else first_record
            reason = f"{quoted(account.id)} is also on line {other.line}, with other details"
            batch.rejects.add(record, "account", f"{reason}; keep one")
    return agreed


def _change(before: Account | None, account: Account) -> Change:
    if before is None:
        return Change("new", f"{account.id}: {account.name}, {account.country}, {account.seller}")
    return Change("updated", f"{account.id}: {differences(before._asdict(), account._asdict())}")


def _tell_of_twins(batch: Batch, everyone: Collection[Account], named: list[Account]) -> None:
    ids = {account.id for account in named}
    by_customer = _grouped(everyone, lambda account: account.stripe_customer)
    by_spelling = _grouped(everyone, lambda account: account.id.casefold())
    twins: dict[str, str] = {}
    for groups, why in ((by_customer, "share {}"), (by_spelling, "differ only in their capitals")):
        for shared, group in groups.items():
            if shared and len(group) > 1 and any(account.id in ids for account in group):
                names = " and ".join(sorted(account.id for account in group[:5]))
                twins.setdefault(names, f"{names} {why.format(f'the Stripe customer {shared}')}")
    if twins:
        batch.report.notices.append(
            "These accounts may be one customer, who would be billed for each of them:\n"
            + listed(list(twins.values()))
        )


async def _wake_bills(batch: Batch, changed: Mapping[str, Account]) -> None:
    """One that waits for a new card or a missing state can go on. A draft stays as it is."""
    unfinished = await batch.sql.all(
        """SELECT b.id, account, period, seller, inputs -> 'customer' AS customer,
                  inputs ->> 'timezone' AS timezone
           FROM bills b JOIN threads t USING (id)
           WHERE account = ANY(%(accounts)s) AND t.finished_at IS NULL AND unwinding IS NULL
           ORDER BY period DESC, account""",
        accounts=list(changed),
    )
    await leases.wake(batch.sql, *(bill.id for bill in unfinished))
    outdated = []
    for bill in (bill for bill in unfinished if bill.customer):
        account = changed[bill.account]
        drafted = Customer(**bill.customer).model_dump(include=set(_DRAFTED_WITH))
        drafted |= {"seller": bill.seller, "timezone": account.timezone and bill.timezone}
        if what := differences(drafted, account._asdict()):
            outdated.append(f"{bill.account} {bill.period}: {what}")
    if outdated:
        batch.report.notices.append(
            "These unfinished bills were drafted with the old details, and keep them. For one "
            "that isn't invoiced or charged yet, `settlement redraft ACCOUNT MONTH` takes the new "
            f"ones.\n{listed(outdated)}"
        )


def _grouped(
    found: Iterable[Account], by: Callable[[Account], str | None]
) -> dict[str | None, list[Account]]:
    groups = defaultdict[str | None, list[Account]](list)
    for account in found:
        groups[by(account)].append(account)
    return groups
