"""Plant each kind of fault, at Stripe or in our tables, and see the audit name it."""

import signal
from collections import Counter
from datetime import timedelta

import psycopg
import pytest

from settlement import wiring
from settlement.extras.audit.month import audit
from tests.support.office import BASIC_MINOR, MONTH


def findings(office, month=MONTH):
    result = office.cli(f"audit {month} --json", expect=None)
    assert result.code == (3 if result.json["findings"] else 0)
    return result.json["findings"]


def kinds(found):
    return sorted((each["account"] or "", each["kind"]) for each in found)


def tamper(office, *statements):
    """As the database's owner could, with the triggers that guard history switched off."""
    with psycopg.connect(office.database_url) as connection:
        connection.execute("SET session_replication_role = replica")
        for statement in statements:
            assert connection.execute(statement).rowcount, statement


def intent_of(sandbox, account):
    return next(each for each in sandbox.records().intents if each.customer == f"cus_{account}")


def bill(account):
    return f"uk/{account}/{MONTH}/1"


@pytest.mark.slow
def test_a_month_with_kills_refunds_and_a_second_revision_is_clean(office, sandbox):
    office.edit_config('invoice_prefix = "UK"', 'invoice_prefix = "UK"\nfirst_invoice_number = 41')
    office.configure(approval={"above": {"GBP": "50"}})
    office.add("again", "refunded")
    office.add("declined", payment_method="pm_card_chargeDeclined")
    office.add("slow", payment_method="pm_bacsDebit_success")
    office.add("large", plan="double")
    office.kill_at("confirm", "after_reply")
    assert {each["kind"] for each in findings(office)} == {"stuck"}

    sandbox.fault("mail", "defer")
    bills = office.run(expect=3)
    office.cli(f"refund {bills['refunded']['invoice']} --amount 5 --ticket T-1")
    office.cli(f"cancel again {MONTH} --reason wrong")
    office.cli(f"rebill again {MONTH} --by finance-lead")
    office.run(expect=3)
    sandbox.advance(timedelta(days=5))  # The slow payment succeeds, and we haven't asked yet.
    sandbox.pay("cus_shopper", 999)  # Not one of our customers.

    report = office.cli(f"audit {MONTH} --json").json
    assert report["findings"] == []
    totals = report["totals"]
    assert (totals["bills"], totals["invoices"], totals["credit_notes"]) == (6, 5, 2)
    assert (totals["payments"], totals["refunds"]) == (4, 2)
    assert totals["mails"] == len(sandbox.records().mails)
    assert min(totals["kills"], totals["replays"], totals["retries"]) >= 1
    assert totals["drains"] == totals["failures"] == 0


@pytest.mark.slow
def test_faults_at_stripe(office, sandbox):
    office.add("twice", "dashboard", "doubled", "bounced", "disputed", "noted")
    invoices = {account: each["invoice"] for account, each in office.run().items()}
    for account in ("doubled", "bounced"):
        office.cli(f"refund {invoices[account]} --amount 5 --ticket {account}")
    doubled, bounced = sandbox.records().refunds
    sandbox.refund(intent_of(sandbox, "dashboard").id, 700)
    sandbox.refund(doubled.intent, 500, metadata=doubled.metadata)
    sandbox.fail_refund(bounced.id)
    # The way that docs/accounting.md gives to account for a refund made by hand.
    sandbox.refund(intent_of(sandbox, "noted").id, 300, metadata={"settlement_refund": "refund/N"})
    office.cli(f"refund {invoices['noted']} --amount 3 --ticket N", expect=None)
    office.cli("resolve --ticket N --dismiss --by finance-lead --reason told", expect=None)
    assert len(sandbox.records().refunds) == 5
    # Last, since the next command to see it takes the database for an old copy.
    first = intent_of(sandbox, "twice")
    sandbox.pay("cus_twice", BASIC_MINOR, metadata=first.metadata | {"settlement_key": "drifted"})

    found = findings(office)

    assert kinds(found) == [
        ("bounced", "refund_mismatch"),
        ("dashboard", "unknown_refund"),
        ("doubled", "double_refund"),
        ("twice", "double_charge"),
        ("twice", "unknown_payment"),
    ]
    assert first.key in found[0]["detail"]
    assert "under drifted" in found[0]["detail"]

    sandbox.dispute(intent_of(sandbox, "disputed").id)
    office.cli("reconcile", expect=3)
    assert {("disputed", "incident"), ("twice", "incident"), ("bounced", "stuck")} < set(
        kinds(findings(office))
    )


@pytest.mark.slow
def test_faults_in_our_tables(office, sandbox):
    accounts = ["amount", "credit", "gap", "hash", "mail", "lost", "refund", "total", "unpaid"]
    office.add(*accounts, "kept", "metadata")
    invoices = {account: each["invoice"] for account, each in office.run().items()}
    for account in ("credit", "refund"):
        office.cli(f"refund {invoices[account]} --amount 5 --ticket {account}")
    tamper(
        office,
        f"UPDATE payments SET amount_minor = 1 WHERE bill_id = '{bill('amount')}'",
        "UPDATE documents SET total_minor = 400 WHERE cause = 'refund/credit'",
        f"DELETE FROM documents WHERE cause = '{bill('gap')}'",
        f"""UPDATE effect_log SET request_hash = 'other'
            WHERE key LIKE '{bill("hash")}/create/%' AND event = 'succeeded'""",
        f"""INSERT INTO effect_log (key, event, attempt, request_hash)
            SELECT key, event, attempt, request_hash FROM effect_log
            WHERE key LIKE '{bill("mail")}/receipt/%' AND event = 'claimed'""",
        f"UPDATE payments SET intent_id = 'pi_nowhere' WHERE bill_id = '{bill('lost')}'",
        """UPDATE effects SET request = request || '{"amount_minor": 9}'
           WHERE identity = 'refund/refund/refund'""",
        f"UPDATE documents SET total_minor = 1 WHERE cause = '{bill('total')}'",
        f"UPDATE payments SET status = 'declined' WHERE bill_id = '{bill('unpaid')}'",
        f"UPDATE bills SET state = 'cancelled', unwinding = 'x' WHERE id = '{bill('kept')}'",
        f"DELETE FROM effects WHERE identity = '{bill('metadata')}/create'",
    )

    found = findings(office)

    assert {account for account, kind in kinds(found) if kind == "books_mismatch"} >= {
        "credit",
        "total",
    }
    assert sorted({each for each in kinds(found) if each[1] != "books_mismatch"}) == [
        ("", "number_gap"),
        ("amount", "invoice_mismatch"),
        ("amount", "payment_mismatch"),
        ("credit", "credit_note_mismatch"),
        ("gap", "invoice_mismatch"),
        ("hash", "unstable_key"),
        ("kept", "credit_note_mismatch"),
        ("lost", "payment_mismatch"),
        ("lost", "unknown_payment"),
        ("mail", "double_mail"),
        ("metadata", "unstable_key"),
        ("refund", "refund_mismatch"),
        ("refund", "unstable_key"),
        ("total", "invoice_mismatch"),
        ("unpaid", "payment_mismatch"),
    ]
    assert f"skips {int(invoices['gap'][3:])}," in found[-1]["detail"]

    tamper(
        office,
        "DELETE FROM documents WHERE number = 'UK-CN-000001'",
        "UPDATE series SET last = last + 2 WHERE kind = 'credit_note'",
    )
    text = office.cli(f"audit {MONTH}", expect=3).out
    assert "UK-CN-# of uk skips 1, before UK-CN-000002" in text
    assert "UK-CN-# of uk skips 3 to 4, after UK-CN-000002" in text


@pytest.mark.slow
def test_what_is_stuck_and_for_how_long(office, sandbox):
    office.configure(approval={"above": {"GBP": "50"}})
    office.add("doubt")
    office.add("forgotten", "approved", plan="double")
    office.add("held")
    office.cli("hold held --reason dispute --by finance-lead")
    sandbox.fault("mail", "drop_after")
    office.run(expect=3)
    office.cli(f"approve approved {MONTH} --by finance-lead")
    assert kinds(findings(office)) == [("doubt", "stuck"), ("held", "stuck")]

    tamper(
        office,
        "UPDATE thread_log SET at = at - interval '9 days' WHERE thread_id LIKE 'uk/forgotten/%'",
        f"UPDATE threads SET due_at = due_at - interval '3 hours' WHERE id = '{bill('approved')}'",
    )
    details = {each["account"]: each["detail"] for each in findings(office)}
    assert "Awaiting approval for 9 days" in details["forgotten"]
    assert "fell due 3 hours ago" in details["approved"]

    office.cli(f"resolve doubt {MONTH} --resend --by finance-lead --reason asked", expect=None)
    office.run(expect=3)
    assert office.mailed().count("doubt") == 2  # With leave.
    assert kinds(findings(office)) == [("forgotten", "stuck"), ("held", "stuck")]


@pytest.mark.slow
async def test_a_live_run_has_no_findings_and_a_drain_is_counted(office, sandbox, database):
    office.add(*(f"a{n:03}" for n in range(120)))
    sandbox.fault("confirm", "drop_after", 3, skip=5)
    sandbox.fault("confirm", "hold_after", None, skip=90)
    run = office.start(f"run {MONTH}")
    seen = set()
    async with wiring.payments_by_seller(office.workspace, database) as payments:
        while max(seen, default=0) < 100:
            report = await audit(database, office.workspace.settings, payments, MONTH)
            assert report.findings == []
            seen.add(report.totals.payments)
        run.signal(signal.SIGTERM)
        sandbox.clear_faults()
        sandbox.release()
        assert run.wait().code == 0

        before = Counter(each.operation for each in sandbox.records().requests)
        report = await audit(database, office.workspace.settings, payments, MONTH)

    assert len(seen) > 2
    assert report.totals.drains > 0
    assert report.totals.kills == report.totals.failures == 0
    asked = Counter(each.operation for each in sandbox.records().requests) - before
    assert asked == {"list": 2, "list_refunds": 1, "list_disputes": 1}
