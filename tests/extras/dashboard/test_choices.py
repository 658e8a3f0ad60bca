"""Each entry in the table of choices, pressed as a command and as a button, does as it says.

Each entry has an account of its own, named after it.
"""

import re

import pytest

from settlement.database.connect import open_database
from settlement.extras.dashboard.choices import buttons
from settlement.extras.drill.backup import Backup
from settlement.reports.choices import CHOICES
from settlement.reports.needs import needs
from tests.money.helpers import BACS, DECLINED, SIGNED, intent, open_accounts, pass_time
from tests.support.office import MONTH, account_row

VISA = "pm_card_visa"

# By entry: words of its promise, and what then follows. `tries`, `refunds` and `mails` count the
# new ones at Stripe and the mail server: none, unless given. `returned` and `credited` are booked.
AFTER_A_RESTORE = {
    "stray_with_no_bill__close": ("charged afresh", {"state": "paid", "tries": 1, "mails": 1}),
    "stray_with_no_bill__run": ("nobody is charged", {"state": "paid"}),
    "stray__adopt": ("It pays the bill", {"state": "paid"}),
    "stray__close": ("pays twice", {"state": "paid", "tries": 1, "mails": 1}),
    "stray_for_another_amount__adopt": ("The bill is held", {"state": "held"}),
    "stray_for_another_amount__close": ("afresh", {"state": "paid", "tries": 1, "mails": 1}),
    "stray_processing__adopt": ("if the bank confirms", {"state": "processing"}),
    "stray_processing__close": ("afresh", {"state": "processing", "tries": 1}),
    "stray_unpaid__adopt": ("the bill is unpaid", {"state": "unpaid"}),
    "stray_unpaid__close": ("afresh", {"state": "unpaid", "tries": 1, "mails": 1}),
    "stray_under_way__adopt": ("isn't charged again", {"state": "paid"}),
    "stray_of_a_rebill__adopt": ("made again with it", {"state": "paid", "revision": 2}),
    "stray_of_a_rebill__close": ("stays as it is", {"state": "paid", "revision": 1}),
    "stray_beside_another__close": ("Nothing is charged", {"state": "paid"}),
    "old_copy__restored": ("Billing goes on", {"state": "paid", "tries": 1, "mails": 1}),
    "draft__redraft": ("today's usage", {"state": "paid"}),
    "draft__cancel": ("goes back", {"state": "cancelled", "refunds": 1}),
}
CHARGED = {"state": "paid", "tries": 1, "mails": 1}
HOLDS = {
    "approval__approve": ("goes ahead", CHARGED),
    "held__run": ("goes on", CHARGED),
    "inputs__run": ("goes on", CHARGED),
    "inputs__cancel": ("not billed", {"state": "cancelled"}),
    "rejected__redraft": ("made again", CHARGED),
    "rejected__cancel": ("not billed", {"state": "cancelled"}),
    "rejected__revoke": ("waits for approval", {"state": "awaiting_approval"}),
    "note__dismiss_note": ("as if the note asked for nothing", CHARGED),
    "account__release": ("It is charged", CHARGED),
    "budget__budgets": ("goes on", CHARGED),
    "unasked__reconcile": ("answer is recorded", {"state": "paid", "mails": 1}),
    "mail__resend": ("sent again", {"mails": 1}),
    "mail__dismiss": ("won't be sent", {}),
}
MONEY_BACK = {
    "unknown__done": ("won't be sent again", {"returned": 800, "credited": 800, "mails": 1}),
    "unknown__retry": ("It is sent again", {"refunds": 1, "returned": 800, "mails": 1}),
    "refund_owed__refund_again": ("return GBP 8.00", {"refunds": 1, "returned": 800}),
    "refund_owed__close": ("GBP 8.00 is booked as returned", {"returned": 800, "credited": 800}),
    "refund_unpaid__refund_again": ("return GBP 8.00", {"refunds": 1}),
    "refund_unpaid__close": ("no credit note", {"returned": 0, "credited": 0}),
    "refund_failed__retry": ("return GBP 37.20", {"refunds": 1, "returned": 3720}),
    "refund_failed__close": ("GBP 37.20 is booked as returned", {"returned": 3720}),
    "paid_twice__close": ("GBP 37.20 is booked as returned", {"returned": 3720}),
    "stray_refund__adopt": ("GBP 8.00 is credited", {"credited": 800, "mails": 1}),
    "incident__close": ("No money moves", {"returned": 0}),
}
AFTER_A_MOVE = {
    "payment__close": ("charged afresh", CHARGED),
    "unwind__done": ("GBP 37.20 is booked", {"state": "cancelled", "returned": 3720, "mails": 1}),
}
UNWINDING = {
    "unwind__run": ("goes on", {"state": "cancelled", "refunds": 1, "returned": 3720, "mails": 1}),
}
BUDGETS = {
    "model_calls_per_month__budgets": ("goes on", {"state": "awaiting_approval"}),
    "charged_per_month__budgets": ("goes on", CHARGED),
}
REFUSALS = {
    "refused__done": ("won't be sent again", {"mails": 1}),
    "refused__retry": ("new attempt", {"mails": 1}),
}
PROMISES = AFTER_A_RESTORE | HOLDS | MONEY_BACK | AFTER_A_MOVE | UNWINDING | BUDGETS | REFUSALS


def test_no_entry_is_left_out():
    entries = {f"{name}__{each.action}" for name, choices in CHOICES.items() for each in choices}
    assert entries == PROMISES.keys()


class Person:
    def __init__(self, office, visitor):
        self._office, self._visitor, self._before = office, visitor, {}

    async def press(self, *entries, **fields):
        for entry in entries:
            need = await self._need(entry)
            (choice,) = (each for each in need.choices if each.action == entry.split("__")[1])
            assert PROMISES[entry][0] in choice.result
            self._before[entry] = self._outside(entry)
            if self._visitor and choice.action in buttons(need):
                said = await self._click(need, choice, fields)
            else:
                said = self._type(choice, fields)
            if choice.is_resolve and need.account:
                assert choice.result in " ".join(said.split())

    async def _need(self, entry):
        """The first for the entry's account that is in the entry's situation."""
        labels = [each.label for each in CHOICES[entry.split("__")[0]]]
        async with open_database(self._office.workspace) as database, database.snapshot() as sql:
            found = [need for need in await needs(sql) if need.account in (entry, "")]
        fitting = [need for need in found if [each.label for each in need.choices] == labels]
        assert fitting, (entry, found)
        return fitting[0]

    async def _click(self, need, choice, fields):
        page = await self._visitor.get(f"/needs?kind={need.kind}")
        assert re.search(rf"{choice.label}( GBP \S+)? {re.escape(choice.result)}", page.text)
        (form,) = (each for each in page.forms if each["need"] == need.id)
        answer = await self._visitor.decide(form, choice.action, why="Checked", **fields)
        if choice.action == "redraft":
            assert "New total GBP" in answer.text
            answer = await self._visitor.decide(form, "redraft", why="Checked", seen=answer.seen)
        assert answer.status == 200, answer.text
        return answer.text

    def _type(self, choice, fields):
        line = choice.command.removeprefix("settlement ").replace("NAME", "finance-lead")
        options = [f"--{name.replace('_', '-')} {value}" for name, value in fields.items()]
        done = self._office.cli(" ".join([line.replace("WHY", "Checked"), *options]), expect=None)
        assert done.code in (0, 3), done.err
        return done.out

    def _outside(self, account):
        records, customer = self._office.sandbox.records(), f"cus_{account}"
        return {
            "tries": sum(each.customer == customer for each in records.charges),
            "refunds": sum(each.customer == customer for each in records.refunds),
            "mails": sum(each.recipient == f"{account}@example.com" for each in records.mails),
        }

    def sees_each_promise_kept(self, entries):
        bills, promised, seen = self._office.run(expect=None), {}, {}
        for entry in entries:
            (booked,) = self._office.sql(
                """SELECT revision, coalesce(returned, 0) AS returned, credited
                   FROM bills LEFT JOIN positions ON bill_id = id WHERE account = %s
                   ORDER BY revision DESC LIMIT 1""",
                entry,
            )
            new = {name: n - self._before[entry][name] for name, n in self._outside(entry).items()}
            facts = new | booked._asdict() | {"state": bills[entry]["state"]}
            promised[entry] = dict.fromkeys(new, 0) | PROMISES[entry][1]
            seen[entry] = {name: facts[name] for name in promised[entry]}
        assert seen == promised


@pytest.fixture(params=["command", "button"])
async def person(request, office, serve):
    """Call it when the deciding begins: a dashboard's connections would block a backup."""

    async def arrive():
        visitor = await (await serve()).sign_in() if request.param == "button" else None
        return Person(office, visitor)

    return arrive


def named(entries, start):
    return [entry for entry in entries if entry.startswith(start)]


@pytest.mark.slow
async def test_after_a_restore(office, person):
    entries, backup = AFTER_A_RESTORE, Backup(office.database_url)
    priced, rebilled = named(entries, "stray_for_another"), named(entries, "stray_of_a_rebill")
    office.add(*priced, *rebilled)
    office.sql("UPDATE accounts SET hold = 'Review' WHERE id = ANY(%s)", priced)
    office.run(expect=3)
    office.add("stray_under_way__adopt")
    office.kill_at("confirm", "before_intent")
    cards = {
        name: BACS if "processing" in name else DECLINED if "unpaid" in name else VISA
        for name in entries
        if name not in (*priced, *rebilled, "stray_under_way__adopt", "old_copy__restored")
    }
    open_accounts(office, **cards)
    backup.take()

    for name in (*priced, *named(entries, "draft")):
        office.use(name, 10)
    office.sql("UPDATE accounts SET hold = NULL")
    for name in priced:
        office.cli(f"redraft {name} {MONTH} --by lead")
    office.run()
    for name in (*rebilled, "stray_beside_another__close"):
        office.cli(f"cancel {name} {MONTH} --reason Mistake")
        office.cli(f"rebill {name} {MONTH}")
    office.run()
    backup.restore()

    office.sql("UPDATE accounts SET hold = NULL")
    office.add("old_copy__restored")
    office.cli("check", expect=3)
    deciding = await person()
    await deciding.press(*named(entries, "stray_with_no_bill"))
    for name in ("stray_with_no_bill__run", *named(entries, "draft")):
        office.cli(f"resolve {name} {MONTH} --adopt {SIGNED}")
    office.cli(f"resolve stray_beside_another__close {MONTH} --adopt {SIGNED}", expect=1)
    await deciding.press(*list(entries)[2:-2])
    office.run(expect=3)
    office.use("draft__redraft", 10)
    await deciding.press(*named(entries, "draft"))
    deciding.sees_each_promise_kept(entries)


@pytest.mark.slow
async def test_holds_and_mail(office, sandbox, person):
    office.configure(approval={"above": {"GBP": "50"}})
    *first, killed = sorted(HOLDS, key=lambda name: name == "unasked__reconcile")
    office.add(*first)
    office.load("accounts", *(account_row(name, country="FR") for name in named(HOLDS, "inputs")))
    for name in ("approval__approve", *named(HOLDS, "rejected")):
        office.use(name, 1000)
    office.note("note__dismiss_note", "They rang.")
    sandbox.fault("model", "prose")
    for name in named(HOLDS, "mail"):
        sandbox.fault("mail", "drop_before", only=f"{name}@example.com")
    office.cli("hold account__release --reason Review")
    office.cli(f"run {MONTH} --queue")
    office.sql("UPDATE threads SET flow_version = 100, epoch = 1 WHERE id ~ 'held__run'")
    office.sql("UPDATE threads SET clock_started_at = '2000-01-01' WHERE id ~ 'budget__budgets'")
    office.run(expect=3)
    for name in named(HOLDS, "rejected"):
        office.cli(f"reject {name} {MONTH} --by lead")
    office.add(killed)
    office.kill_at("confirm", "after_reply")
    office.wait_until("SELECT WHERE NOT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory')")

    deciding = await person()
    await deciding.press(killed)
    office.run(expect=3)
    none = {"account": "rejected__redraft", "meter": "calls", "quantity": 0}
    office.load("usage", none | {"timestamp": f"{MONTH}-10"}, flags="--replace")
    office.sql("UPDATE threads SET flow_version = 0 WHERE id ~ 'held__run'")
    await deciding.press("held__run")
    office.sql("UPDATE accounts SET country = 'GB' WHERE id = 'inputs__run'")  # An import wakes it.
    await deciding.press(*(name for name in first if name != "held__run"))
    deciding.sees_each_promise_kept(HOLDS)


@pytest.mark.slow
async def test_money_that_goes_back(office, sandbox, person):
    cards = dict.fromkeys(named(MONEY_BACK, "refund_unpaid"), "pm_card_pendingRefund")
    open_accounts(office, **dict.fromkeys(MONEY_BACK, VISA) | cards | {"paid_twice__close": BACS})
    bills = office.run()
    for name in named(MONEY_BACK, ("unknown", "refund_owed", "refund_unpaid")):
        if name.startswith("unknown"):
            sandbox.fault("refund", "error_before")
        office.cli(f"refund {bills[name]['invoice']} --amount 8 --ticket {name}", expect=None)
    for name in named(MONEY_BACK, "refund_failed"):
        office.cli(f"cancel {name} {MONTH} --reason Mistake", expect=None)
    for refund in sandbox.records().refunds:
        sandbox.fail_refund(refund.id)
    office.cli(f"record-payment paid_twice__close {MONTH} --reference Transfer", expect=None)
    others = sandbox.refund(intent(office, "stray_refund__adopt").id, 800)
    by_hand = sandbox.refund(intent(office, "unknown__done").id, 800)
    sandbox.dispute(intent(office, "incident__close").id)
    pass_time(office, days=5)
    office.run(expect=3)

    for wrong in (others.id, intent(office, "unknown__done").id):
        line = f"resolve --ticket unknown__done --done --provider-id {wrong} {SIGNED}"
        assert "is not a refund of GBP 8.00" in office.cli(line, expect=1).err
    deciding = await person()
    await deciding.press("unknown__done", provider_id=by_hand.id)
    await deciding.press(*list(MONEY_BACK)[1:])
    deciding.sees_each_promise_kept(MONEY_BACK)
    assert office.cli("check --json").json["waiting"] == []


@pytest.mark.slow
async def test_after_a_move_to_another_stripe_account(office, sandbox, person):
    open_accounts(office, **{"payment__close": DECLINED, "unwind__done": VISA})
    office.run()
    sandbox.reset()
    office.cli(f"cancel unwind__done {MONTH} --reason Mistake", expect=3)
    office.load("accounts", account_row("payment__close"))
    office.run(expect=3)
    deciding = await person()
    await deciding.press(*AFTER_A_MOVE)
    deciding.sees_each_promise_kept(AFTER_A_MOVE)


@pytest.mark.slow
async def test_a_cancel_whose_refund_was_refused(office, sandbox):
    """This has no button."""
    office.add(*UNWINDING)
    office.run()
    sandbox.fault("refund", "reject")
    office.cli(f"cancel unwind__run {MONTH} --reason Mistake", expect=3)
    deciding = Person(office, None)
    await deciding.press(*UNWINDING)
    deciding.sees_each_promise_kept(UNWINDING)


@pytest.mark.slow
async def test_a_months_budgets(office, sandbox):
    """These have no button."""
    office.configure(budgets={"model_calls_per_month": 1, "charged_per_month": {"GBP": "40"}})
    sandbox.script("hello", {"adjustments": [], "unclear": False})
    for plain, noted in (("first", "noted"), reversed(BUDGETS)):
        office.add(plain, noted)
        office.note(noted, "They rang to say hello.")
        office.run(expect=3)
    deciding = Person(office, None)
    await deciding.press(*BUDGETS)
    deciding.sees_each_promise_kept(BUDGETS)


REFUSES_ONCE = """
from pathlib import Path

from providers.contracts import Refused
from settlement.calls import insist
from settlement.ledger.attempts import Outcome
from settlement.ledger.effects import Effect
from settlement.plugins import hookimpl

@hookimpl
def steps_after_payment():
    return {provision: None}

async def provision(job):
    calls = Path((await job.bill()).account)

    async def send(key):
        with calls.open("a") as file:
            file.write("x")
        if calls.read_text() == "x":
            raise Refused("Not today.")
        return Outcome("succeeded")

    await insist(job, Effect(subject=job.id, kind="provision", request={}, send=send))
"""


@pytest.mark.slow
async def test_a_plug_ins_refusal(office, person):
    office.add(*REFUSALS)
    (office.folder / "refuses_once.py").write_text(REFUSES_ONCE)
    plain, office.config = office.config, f'plugins = ["refuses_once"]\n{office.config}'
    office.configure()
    office.run(expect=3)
    office.edit_config(with_it := office.config, plain)  # This process mustn't load it.
    deciding = await person()
    await deciding.press(*REFUSALS)
    office.edit_config(plain, with_it)
    deciding.sees_each_promise_kept(REFUSALS)
    assert [(office.folder / name).read_text() for name in REFUSALS] == ["x", "xx"]
