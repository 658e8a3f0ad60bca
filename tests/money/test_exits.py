"""Every cause of a hold is reached, and ended by doing what Settlement then advises."""

import pytest

from settlement.config.settings import BudgetSettings
from settlement.errors import Cause
from tests.money.helpers import audit_kinds, follow_advice, refunded, waiting
from tests.support.office import BASIC_MINOR, MONTH, account_row

PAID = [("acme", BASIC_MINOR)]
EXITS = {}

# Those that take a whole story have it in another file.
ELSEWHERE = {
    Cause.UNKNOWN: "test_gate.py",
    Cause.RESTORED: "test_restore.py",
    Cause.PAYMENT: "test_identity.py",
    Cause.UNWIND: "test_identity.py",
    Cause.REFUSED: "../customising/in_the_fork.py",
}


def way_out(cause, advice):
    """The function reaches the hold, yields, and then puts right what the reason asks for."""
    return lambda story: EXITS.update({cause: (story, advice)})


@way_out(Cause.INPUTS, "run ")
def _(office):
    office.load("accounts", account_row("acme", country="FR"))
    yield "tax"
    office.load("accounts", account_row("acme"))


@way_out(Cause.NOTE, "dismiss-note")
def _(office):
    office.note("acme", "They rang.")
    office.sandbox.fault("model", "prose")
    yield ""


@way_out(Cause.REJECTED, "redraft")
def _(office):
    office.configure(approval={"above": {"GBP": "50"}})
    office.use("acme", 1000)
    office.run(expect=3)
    office.cli(f"reject acme {MONTH} --by lead")
    yield "Rejected by lead"
    row = {"account": "acme", "meter": "calls", "quantity": 0, "timestamp": f"{MONTH}-10"}
    office.load("usage", row, flags="--replace")


@way_out(Cause.ACCOUNT, "release")
def _(office):
    office.cli("hold acme --reason Review")
    yield "on hold"


@way_out(Cause.DRAFT, "redraft")
def _(office):
    office.sql("INSERT INTO series VALUES ('uk', 'invoice', 'UK-#', 999999999999999999)")
    yield "another invoice_prefix"
    office.edit_config('invoice_prefix = "UK"', 'invoice_prefix = "GB"')


@way_out(Cause.TEMPLATE, "run ")
def _(office):
    (office.folder / "templates").mkdir()
    (broken := office.folder / "templates/receipt.txt").write_text("{{ nothing }}")
    yield "Correct it, or remove it"
    broken.unlink()


@way_out(Cause.VERSION, "run ")
def _(office):
    office.cli(f"run {MONTH} --queue")
    office.sql("UPDATE threads SET flow_version = flow_version + 100, epoch = 1")
    yield "newer Settlement"
    office.sql("UPDATE threads SET flow_version = flow_version - 100")  # As upgrading would seem.


@way_out(Cause.ERROR, "run ")
def _(office):
    office.sql("ALTER TABLE documents ADD CONSTRAINT a_bug CHECK (false)")
    yield "Unexpected"
    office.sql("ALTER TABLE documents DROP CONSTRAINT a_bug")


for budget in BudgetSettings.model_fields:

    @way_out(budget, "--reset")
    def _(office, budget=budget):
        office.configure(approval={"review_all_notes": False})
        office.note("acme", "They rang to say hello.")
        office.sandbox.script("hello", {"adjustments": [], "unclear": False})
        office.configure(budgets={budget: {"GBP": "0"} if budget == "charged_per_month" else 0})
        yield budget
        office.configure(budgets={budget: {"GBP": "50"} if budget == "charged_per_month" else 50})


def test_no_cause_is_left_out():
    assert {*EXITS, *ELSEWHERE} == {*Cause, *BudgetSettings.model_fields}


@pytest.mark.slow
@pytest.mark.parametrize("cause", EXITS)
def test_the_advice_ends_the_hold(office, cause):
    office.add("acme")
    story, advice = EXITS[cause]
    steps = story(office)
    words = next(steps)
    office.run(expect=None)
    assert office.sql("SELECT hold FROM threads") == [(cause,)]
    (need,) = waiting(office)
    assert words in need["reason"]

    next(steps, None)
    follow_advice(office, need, advice)
    assert office.run()["acme"]["state"] == "paid"
    assert (office.paid(), refunded(office), office.mailed()) == (PAID, [], ["acme"])
    assert audit_kinds(office) == []
