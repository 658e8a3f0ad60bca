"""Contracts in a line each. Dates are in 2024 unless they say otherwise, so that all are past."""

from collections import Counter
from decimal import Decimal

from tests.support.office import account_row


def dated(value):
    """`08-01` is 1 August 2024, and `08` is its month."""
    is_short = isinstance(value, str) and len(value) in (2, 5) and value[:2].isdigit()
    return f"2024-{value}" if is_short and (len(value) == 2 or value[2] == "-") else value


class Seller:
    def __init__(self, office):
        self.office, self._known = office, set()

    def first_period(self, month):
        self.office.config = f'first_period = "{dated(month)}"\n' + self.office.config
        self.office.configure()

    def load(self, kind, accounts, /, flags="", **columns):
        """The same row for each of these accounts. Returns the import's id."""
        names = accounts.split()
        if new := set(names) - self._known:
            self.office.load("accounts", *map(account_row, sorted(new)))
            self._known |= new
        row = {key: dated(value) for key, value in columns.items()}
        self.office.load(kind, *({"account": name} | row for name in names), flags=flags)
        return self.office.sql("SELECT max(id) FROM imports")[0][0]

    def subscribe(self, accounts, plan, start="08-01", flags="", **columns):
        return self.load("subscriptions", accounts, flags, plan=plan, start=start, **columns)

    def discount(self, accounts, off, first_day, **until):
        kind = "percent_off" if off.endswith("%") else "amount_off"
        value = Decimal(off.rstrip("%"))
        return self.load(
            "adjustments", accounts, kind=kind, value=value, first_day=first_day, **until
        )

    def undo(self, import_id):
        return self.office.cli(f"undo-import {import_id} --by clerk").out

    def run(self, period, waiting=""):
        """`waiting` names exactly the accounts that must wait. Returns their questions."""
        self.office.cli(f"run {dated(period)}", expect=3 if waiting else 0)
        found = self.approvals() if waiting else []
        assert {each["account"] for each in found} == set(waiting.split())
        return {each["account"]: each["question"] for each in found}

    def approvals(self):
        return self.office.cli("approvals --json").json["approvals"]

    def decide(self, verb, accounts):
        for each in (e for e in self.approvals() if e["account"] in accounts.split()):
            what = f"--ticket {each['ticket']}" if each["ticket"] else None
            self.office.cli(f"{verb} {what or each['account'] + ' ' + each['period']} --by lead")

    def run_and_approve(self, period, waiting):
        questions = self.run(period, waiting)
        self.decide("approve", waiting)
        self.run(period)
        return questions

    def costs(self):
        """With tax: what each card has paid and not had back, less the credit that is left."""
        records, pence = self.office.sandbox.records(), Counter(dict.fromkeys(self._known, 0))
        for sign, moved in ((1, records.paid), (-1, records.refunds)):
            for each in moved:
                pence[each.customer.removeprefix("cus_")] += sign * each.amount_minor
        for account, amount in self.office.sql(
            """SELECT account, CASE debit WHEN 'balance' THEN amount_minor ELSE -amount_minor END
               FROM journal WHERE 'balance' IN (debit, credit)"""
        ):
            pence[account] += amount
        return {account: f"{Decimal(amount) / 100:.2f}" for account, amount in pence.items()}

    def documents(self, account):
        """Each as its kind and its total, in order of issue."""
        rows = self.office.sql(
            """SELECT kind, d.total_minor FROM documents d JOIN bills b ON b.id = bill_id
               WHERE account = %s ORDER BY issued_at""",
            account,
        )
        return [(kind, f"{Decimal(amount) / 100:.2f}") for kind, amount in rows]
