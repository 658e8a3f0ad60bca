"""Take back a wrong file: its rows go, what it replaced returns, and its bills are put right."""

from dataclasses import dataclass, field

from psycopg import Rollback

from settlement.accounts import changes, imports
from settlement.accounts.imports import Import
from settlement.bills import bills
from settlement.bills.bills import Bill
from settlement.bills.draft import reopen
from settlement.config import Settings
from settlement.errors import AlreadyRecorded, SettlementError
from settlement.extras.undo_import import rows as undo
from settlement.gate import Signature
from settlement.importing import effects, kinds
from settlement.importing.files import STORES
from settlement.ledger import grants, leases
from settlement.ledger.sql import Database, Sql

_REDRAFTED = "These bills will be drafted again by the next run, or held if nothing is left:"
_REJECTED = "These bills were rejected. To bill them again, use `settlement redraft`:"
_CORRECTED = f"{effects.HEADING} If there is a right file, import it first."
_APPROVED = (
    "These rows stay and are billed, though an approved change may have made them from the "
    "file's. To remove one, import the account's right rows with --replace."
)
_AT_ITS_RATE = (
    "These invoices were issued at its rates, and keep them. To correct one, use `settlement "
    "cancel` and then `settlement rebill`."
)
_KEPT = (
    "These were made since that import, and stay as they are. To correct one, use `settlement "
    "reissue` for a name or an address, or `settlement cancel` and then `settlement rebill`."
)


@dataclass
class Undone:
    imported: Import
    removed: int = 0
    restored: int = 0
    notices: dict[str, list[str]] = field(default_factory=dict)

    def tell(self, topic: str, *items: str) -> None:
        if items:
            self.notices.setdefault(topic, []).extend(items)


async def undo_import(
    database: Database, settings: Settings, import_id: int, signature: Signature, *, dry_run: bool
) -> Undone:
    async with database.long_transaction() as sql:
        await imports.take_turn(sql)
        known = await imports.load_all(sql)
        undone = Undone(await _undoable(sql, known, import_id))
        undo_id = await imports.begin_undo(sql, undone.imported, signature.by, signature.why)
        if (kind := undone.imported.kind) not in STORES:
            if (added := kinds.find(kind)) is None:
                raise SettlementError(f"Undoing {kind} needs the extra that read it. Put it back.")
            reversed_ = await added.undo(sql, settings, import_id, signature)
            undone.removed = len(reversed_)
            undone.tell(f"These {kind} are reversed:", *reversed_)
        else:
            if undone.imported.kind == "rates":
                undone.tell(_AT_ITS_RATE, *await _invoices_at_its_rates(sql, undone.imported))
            await _take_back(sql, settings, undone, undo_id, signature)
        undone.tell(
            "These later files had rows that were stored already. If any came from this one, they "
            "have gone too, so import those files again.",
            *(
                str(each)
                for each in known.values()
                if each.id > import_id and each.kind == undone.imported.kind
                if each.had_duplicates and not each.undone_at
            ),
        )
        if dry_run:
            raise Rollback
    return undone


async def _undoable(sql: Sql, known: dict[int, Import], import_id: int) -> Import:
    if (imported := known.get(import_id)) is None:
        raise SettlementError(f"There is no import {import_id}. `settlement imports` lists them.")
    if imported.undone_at:
        raise AlreadyRecorded(f"Import {imported} was already taken back by {imported.undone_by}.")
    if imported.is_final:
        raise SettlementError(
            f"Import {imported} was made by Settlement 0.1, which didn't keep what files "
            "replaced, so it can't be taken back. Import the right rows with --replace."
        )
    if imported.kind in STORES and (later := await undo.built_on(sql, imported)):
        names = ", ".join(str(known[each]) for each in later)
        raise SettlementError(
            f"Import {imported} can't be taken back alone, because later files changed or used its "
            f"rows. Undo these first, in this order: {names}. Or import a file that corrects it."
        )
    return imported


async def _invoices_at_its_rates(sql: Sql, imported: Import) -> list[str]:
    rows = await sql.all(
        """SELECT DISTINCT number FROM documents JOIN rates r ON r.import_id = %(id)s
           WHERE kind = 'invoice' AND issued_at >= %(at)s AND issued_on >= r.day
             AND CASE body -> 'draft' ->> 'currency'
                 WHEN r.currency THEN (body -> 'exchange' ->> 'rate')::numeric = r.rate
                 WHEN r.to_currency THEN
                     round((body -> 'exchange' ->> 'rate')::numeric * r.rate, 8) = 1
             END ORDER BY number""",
        id=imported.id,
        at=imported.at,
    )
    return [row.number for row in rows]


async def _take_back(
    sql: Sql, settings: Settings, undone: Undone, undo_id: int, signature: Signature
) -> None:
    imported, kind = undone.imported, undone.imported.kind
    touched = await undo.accounts_touched(sql, imported)
    # Locked first, so that none is drafted from the wrong rows while they are being taken out.
    theirs = await sql.all(
        f"""SELECT id FROM bills WHERE account = ANY(%(accounts)s) AND unwinding IS NULL
               AND (inputs IS NULL OR last_import >= %(id)s) AND NOT {bills.IS_OPENING}
           ORDER BY account, period""",
        accounts=touched,
        id=imported.id,
    )
    for row in theirs:
        await leases.lock(sql, row.id)
    made_since = [await bills.lock(sql, row.id) for row in theirs]
    earlier = await changes.outstanding(sql)

    undone.removed, undone.restored = await undo.take_back(sql, imported, undo_id)

    if kind == "accounts":
        kept = await sql.all("SELECT id FROM accounts WHERE import_id = %(id)s", id=imported.id)
        undone.tell("These accounts have bills or credit, so they stay:", *(row.id for row in kept))
    await leases.wake(sql, *(bill.id for bill in made_since if not bill.is_pinned))
    for bill in made_since:
        if bill.is_pinned and not bill.collection:
            await _redraft(sql, bill, undone, signature)
    for bill in (each for each in made_since if each.collection):
        if kind == "accounts" or (kind == "notes" and bill.inputs.notes):
            undone.tell(_KEPT, f"{bill.account} {bill.period}")
    if kind == "subscriptions":
        approved = await sql.all(
            """SELECT account, plan, first_day FROM subscriptions
               WHERE account = ANY(%(accounts)s) AND import_id IS NULL
                 AND EXISTS (SELECT FROM bills WHERE account = subscriptions.account
                             AND last_import >= %(id)s AND reading IS NOT NULL)
               ORDER BY 1, 3""",
            accounts=touched,
            id=imported.id,
        )
        undone.tell(_APPROVED, *(f"{r.account}: {r.plan} from {r.first_day}" for r in approved))
    undone.tell(_CORRECTED, *await effects.corrections(sql, settings, earlier))


async def _redraft(sql: Sql, bill: Bill, undone: Undone, signature: Signature) -> None:
    name = f"{bill.account} {bill.period}"
    if (grant := await grants.find(sql, bill.asked)) and grant.status == "rejected":
        undone.tell(_REJECTED, name)
        return
    # What a person decided about its notes stands, unless the notes are what was wrong.
    keeps = bill.reading and bill.reading.by and undone.imported.kind != "notes"
    await reopen(sql, bill, reading=bill.reading if keeps else None, keep_inputs=False)
    signature.log(sql, bill.id, "redrafted", f"Import {undone.imported} was taken back")
    undone.tell(_REDRAFTED, name)
