"""`correct-country`."""

import asyncio
import csv
import io
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from settlement.accounts import accounts, countries
from settlement.agent.worker import Worker
from settlement.cli import workers
from settlement.cli.common import AnyByOption, ConfigOption, YesOption, sign
from settlement.cli.output import say
from settlement.decisions.accounts import set_hold
from settlement.decisions.redraft import redraft
from settlement.errors import SettlementError
from settlement.extras.paperwork import decisions
from settlement.gate import Signature
from settlement.importing.files import import_file
from settlement.importing.places import country_code

_WITH_ANOTHER_COUNTRY = """
    SELECT b.period, d.number AS invoice
    FROM bills b LEFT JOIN documents d ON d.cause = coalesce(b.reissued_as, b.id)
    WHERE b.account = %(account)s AND b.state NOT IN ('cancelling', 'cancelled')
      AND coalesce(d.body, b.inputs) -> 'customer' ->> 'country' <> %(country)s ORDER BY period"""


def correct_country(
    country: Annotated[str, typer.Argument(metavar="COUNTRY", help="Where they always were.")],
    names: Annotated[list[str], typer.Argument(metavar="ACCOUNT...")],
    by: AnyByOption = None,
    yes: YesOption = False,
    config: ConfigOption = None,
) -> None:
    """Correct accounts' country, on their drafts and invoices too.

    Each invoice that shows another country is reissued, and the hold that an upgrade put on the
    account is lifted. Safe to repeat. For a customer who has moved, import the account instead.

    Example: settlement correct-country US acme globex
    """
    if not (code := country_code(country)):
        raise SettlementError(f"{country!r} is not a country. Give it first, like US or India.")
    signature = sign(by, "Country corrected")

    async def job(worker: Worker) -> list[str]:
        await _store(worker, names, code)
        return [left for name in names for left in await _correct(worker, name, code, signature)]

    if left := workers.with_worker(config, job, doing="replace invoices", yes=yes):
        raise SettlementError("\n".join(["These bills still show another country.", *left]))


async def _store(worker: Worker, names: list[str], country: str) -> None:
    """As an import, so that it is checked and on record like any other change to an account."""
    async with worker.database.session() as sql:
        for name in names:
            await accounts.check_exists(sql, name)
    text = io.StringIO()
    csv.writer(text).writerows([("account", "country"), *((name, country) for name in set(names))])
    with TemporaryDirectory() as folder:
        path = Path(folder, "correct-country.csv")
        await asyncio.to_thread(path.write_text, text.getvalue(), "utf-8")
        await import_file(worker.database, worker.workspace.settings, "accounts", path)


async def _correct(worker: Worker, account: str, country: str, signature: Signature) -> list[str]:
    """Return why each bill that is left couldn't be corrected. No money moves."""
    database, settings, left = worker.database, worker.workspace.settings, []
    async with database.session() as sql:
        wrong = await sql.all(_WITH_ANOTHER_COUNTRY, account=account, country=country)
    for bill in wrong:
        try:
            if bill.invoice:
                await decisions.reissue(database, settings, bill.invoice, signature)
                say(f"{bill.invoice} is replaced.")
            else:
                await redraft(database, settings, account, bill.period, signature)
        except SettlementError as error:
            left.append(f"{account} {bill.period}: {error}")
    async with database.session() as sql:
        is_free = await countries.settle_doubt(sql, account)
    if is_free:
        await set_hold(database, account, signature, held=False)  # Which wakes its bills.
    say(f"{account} is in {country}. The next run mails any new invoices.")
    return left
