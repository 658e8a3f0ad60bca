"""What the tests of money have in common."""

import json
from datetime import timedelta

from tests.support.office import MONTH, account_row

DECLINED = "pm_card_chargeDeclinedInsufficientFunds"
BACS = "pm_bacsDebit_success"
SIGNED = "--by finance-lead --reason checked"
TERMS = {"collection": "invoice", "stripe_customer": "", "payment_method": ""}
BANK = "Sort code 00-00-00, account 00000000"
PORTAL = "https://billing.example.com/login"


def with_ways_to_pay(office):
    details = f'bank_details = "{BANK}"\nportal_url = "{PORTAL}"'
    office.edit_config('invoice_prefix = "UK"', f'invoice_prefix = "UK"\n{details}')
    return office


def open_accounts(office, **accounts):
    """Each is a payment method, or a table of columns. Two imports, however many there are."""
    columns = {
        name: dict(each) if isinstance(each, dict) else {"payment_method": each}
        for name, each in accounts.items()
    }
    plans = [
        {"account": name, "plan": each.pop("plan", "basic"), "start": "2026-01-01"}
        for name, each in columns.items()
    ]
    office.load("accounts", *(account_row(name, **each) for name, each in columns.items()))
    office.load("subscriptions", *plans)


def bill(office, *names, **accounts):
    """Run the month for these accounts, the named ones on a good card. Return the invoices."""
    open_accounts(office, **dict.fromkeys(names, "pm_card_visa"), **accounts)
    return {name: each["invoice"] for name, each in office.run(expect=None).items()}


def states(bills):
    return {name: each["state"] for name, each in bills.items()}


def intent(office, account):
    (found,) = (i for i in office.sandbox.records().intents if i.customer == f"cus_{account}")
    return found


def tries(office, account):
    return [c.status for c in office.sandbox.records().charges if c.customer == f"cus_{account}"]


def refunded(office):
    """What Stripe has sent back or is sending, as sorted (account, amount) pairs."""
    return sorted(
        (each.customer.removeprefix("cus_"), each.amount_minor)
        for each in office.sandbox.records().refunds
        if each.status != "failed"
    )


def sent(office, operation):
    return [each for each in office.sandbox.records().requests if each.operation == operation]


def credit_notes(office, account):
    """In order, as (total, tax)."""
    rows = office.sql(
        """SELECT d.total_minor, body::text FROM documents d JOIN bills b ON b.id = bill_id
           WHERE kind = 'credit_note' AND account = %s ORDER BY sequence""",
        account,
    )
    return [
        (total, sum(tax["amount_minor"] for tax in json.loads(body)["draft"].get("taxes", [])))
        for total, body in rows
    ]


def balance(office, account):
    found = office.cli("debt --json").json["balances"]
    return sum(int(each["amount"].replace(".", "")) for each in found if each["account"] == account)


def waiting(office):
    return office.cli(f"status {MONTH} --json", expect=None).json["waiting"]


def follow_advice(office, need, containing, expect=0):
    """Run the command that Settlement itself suggests."""
    (command,) = (each for each in need["commands"] if containing in each)
    line = command.removeprefix("settlement ").replace("NAME", "finance-lead")
    return office.cli(line.replace("WHY", "checked"), expect)


def go_on(office):
    """The last step of recovery."""
    office.cli(f"resolve --restored {SIGNED}")


def pass_time(office, **length):
    """Move Stripe's clock on, and age our rows by as much."""
    by = timedelta(**length)
    office.sandbox.advance(by)
    office.sql("UPDATE payments SET retry_at = retry_at - %s", by)
    office.sql("UPDATE threads SET due_at = due_at - %s", by)
    office.sql(
        "UPDATE effects SET sent_at = sent_at - %s, resend_until = resend_until - %s", by, by
    )


def audit_kinds(office):
    findings = office.cli(f"audit {MONTH} --json", expect=None).json["findings"]
    return sorted({each["kind"] for each in findings})


def text_of(mail):
    return mail.message.get_body(("plain",)).get_content().replace("\r", "")


def mails_to(office, name):
    return [m for m in office.sandbox.records().mails if m.recipient == f"{name}@example.com"]


def totals(office, account):
    """From its statement, without the zeros."""
    (found,) = office.cli(f"statement {account} --json").json["balances"]
    return {name: each for name, each in found.items() if each not in ("0.00", "GBP", "INR")}
