"""A person who types commands in any order, and keeps their own note of what was meant.

To add a command, write a function under `@move` in `moves.py`.
"""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

from providers.sandbox import Sandbox
from providers.sandbox.records import Refund
from settlement.config import Workspace
from settlement.extras.drill import cases, model
from settlement.extras.drill.backup import Backup
from settlement.extras.drill.model import LAST_MONTHS, MONTHS, Bill, Customer, Year, pence
from settlement.extras.drill.terminal import Reply

Need = dict[str, Any]
"""One entry of `waiting`, in `status --json`."""

_SECOND_SELLER = cases.SELLER.partition("[sellers.uk]")[2].replace('"UK"', '"TWO"')
CONFIG = f"""{cases.SELLER}
[sellers.two]{_SECOND_SELLER}
[plans.starter]
currency = "GBP"
fee = "29.00"
charges = [{{ meter = "calls", model = "per_unit", unit_price = "0.002", included = "1000" }}]

[plans.annual]
currency = "GBP"
billed = "advance"
interval = "year"
fee = "365.00"

[approval]
above = {{ GBP = "1000.00" }}
refunds_above = {{ GBP = "200.00" }}

[stripe]
requests_per_second = 5000

[worker]
connections = 2

[receipts]
attach_pdf = false
"""
SIGNED = "--by support-agent --reason Asked"
GOOD_CARD = "pm_card_visa"
YEARLY = "yearly"
"""An account whose contract keeps changing, and whose bills are only ever approved."""
LAST_DAY = datetime.now(UTC).date().replace(day=1) - timedelta(days=1)
"""Of the last month that has ended."""

_FIRST_CALLS = (251_000, 500, 500, 51_000, 2_501_000)
_MOST_PASSES = 10


class Broken(Exception):
    """The product did something that no order of commands excuses."""


class Operator:
    def __init__(
        self,
        type_line: Callable[[str], Reply],
        workspace: Workspace,
        sandbox: Sandbox,
        accounts: int,
    ) -> None:
        self._type_line = type_line
        self._folder = workspace.folder
        self.backup = Backup(workspace.environment["SETTLEMENT_DATABASE_URL"])
        self._numbers = itertools.count(1)
        self._waiting: dict[str, list[Need]] = {}
        self.sandbox = sandbox
        self.customers = {
            name: Customer(name, {month: Bill(name, month) for month in (*MONTHS, *LAST_MONTHS)})
            for name in (f"c{n}" for n in range(accounts))
        }
        self.unadopted: dict[str, Bill] = {}
        """Refunds made in Stripe's dashboard, by their id."""
        self.diary: list[str] = []
        self.transfers: list[tuple[Bill, str, int]] = []
        """Part payments, with their references, that may yet turn out to be wrong."""
        self.years = [Year()]
        """The contract of `YEARLY` after each of its imports that stands."""
        self.closed_journal = ""
        """The journal up to `LAST_DAY`, as it was when that month was closed."""
        self._sign_up()

    # Typing and looking

    def type(self, line: str) -> Reply:
        """A refusal is an answer like any other: the operator goes by what they see afterwards."""
        reply = self.ask(line)
        self.diary.append(f"{line}  # {reply.code} {reply.err.strip()}".removesuffix("  # 0 "))
        return reply

    def ask(self, line: str) -> Reply:
        reply = self._type_line(line)
        if reply.code == 2 or "Unexpected" in reply.out + reply.err:
            raise Broken(f"`{line}` said: {reply.err or reply.out}")
        return reply

    def load(self, kind: str, rows: Sequence[Mapping[str, object]], flags: str = "") -> None:
        with (self._folder / f"{kind}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        if (reply := self.ask(f"import {kind} {kind}.csv {flags}")).code:
            raise Broken(f"The {kind} were refused: {reply.err}")

    def update(self, account: str, **columns: str) -> None:
        self.diary.append(f"# {account} is imported with {columns}")
        self.load("accounts", [{"account": account, **columns}])

    @contextmanager
    def editing(self, old: str, new: str, *, variables: str = "") -> Iterator[None]:
        """Change the config and `.env`, and change them back."""
        path = self._folder / "settlement.toml"
        text = path.read_text()
        self.diary.append(f"# For now, the config has {new!r}")
        path.write_text(text.replace(old, new))
        (self._folder / ".env").write_text(variables)
        yield
        path.write_text(text)

    def look(self, *months: str) -> None:
        for month in months or list(self._waiting):
            status = self.ask(f"status {month} --json").json
            self._waiting[month] = status["waiting"]
            for seen in (each for each in status["bills"] if each["account"] != YEARLY):
                bill = self.customers[seen["account"]].bills[month]
                bill.state, bill.invoice = seen["state"], seen["invoice"]
                bill.total, bill.owed = pence(seen["total"] or "0"), pence(seen.get("owed") or "0")
                if bill.invoice and bill.total < 0:
                    raise Broken(f"{bill.invoice}, of {bill}, is for {seen['total']}.")

    def name(self, prefix: str) -> str:
        return f"{prefix}-{next(self._numbers)}"

    @property
    def bills(self) -> list[Bill]:
        return [each.bills[month] for each in self.customers.values() for month in MONTHS]

    @property
    def needs(self) -> list[Need]:
        return [need for need in self._all_needs if need["account"] != YEARLY]

    @property
    def _all_needs(self) -> list[Need]:
        return [need for month in sorted(self._waiting) for need in self._waiting[month]]

    # What both the moves and settling do

    def run(self, *months: str) -> None:
        for month in months:
            self.type(f"run {month} --json")
            self._waiting.setdefault(month, [])
        self.look()

    def decide(self, verb: str, bill: Bill, flags: str = SIGNED) -> Reply:
        reply = self.type(f"{verb} {bill} {flags}")
        if bill.month in self._waiting:
            self.look(bill.month)
        return reply

    def record_payment(self, bill: Bill) -> None:
        """All that is owed."""
        reply = self.decide("record-payment", bill, f"--reference {self.name('Transfer')}")
        if recorded := re.search(r"(?:^Recorded|already recorded:) GBP ([\d,]+\.\d\d)", reply.out):
            self.customers[bill.account].by_hand += pence(recorded[1])

    def adopt(self, refund_id: str) -> None:
        bill = self.unadopted.pop(refund_id)
        invoice, _ = self.customers[bill.account].refunds[refund_id]
        self.type(f"refund {invoice} --adopt {refund_id} {SIGNED}")
        self.look(bill.month)

    def close_dispute(self, dispute_id: str, result: Any) -> None:
        self.diary.append(f"# {dispute_id} is {result}")
        self.sandbox.close_dispute(dispute_id, result)

    def payouts(self) -> None:
        """Promise 7, at any moment: the books hold what Stripe's balance does."""
        reply = self.type("payouts --json")
        held = sum(each.net_minor for each in self.sandbox.balance_transactions())
        booked = sum(pence(each["books"]) for each in reply.json["balances"])
        if booked != held or reply.json["suspense"]:
            raise Broken(f"Stripe holds {held}, and `payouts` said: {reply.out}")

    def past_journal(self) -> str:
        return self.ask(f"journal --seller uk --to {LAST_DAY}").out

    def follow(self, need: Need, advice: str) -> None:
        """Type a command that the product suggests. To close a failed refund is to have paid it."""
        line = advice.removeprefix("settlement ").replace("NAME", "finance-lead")
        self.look(need["period"])
        before = self._failed_refunds(need["account"])
        reply = self.type(line.replace("WHY", "Checked"))
        self.look(need["period"])
        if "--done" in line and (
            owed := re.search(r"refund of GBP ([\d,]+\.\d\d)", need["reason"])
        ):
            self.customers[need["account"]].by_hand -= pence(owed[1]) * (reply.code == 0)
        if "--close" in line:
            for refund in before.keys() - self._failed_refunds(need["account"]).keys():
                self.customers[need["account"]].by_hand -= before[refund]
                self.diary.append(f"# {need['account']} was sent {before[refund]} by transfer")

    def _failed_refunds(self, account: str) -> dict[str, int]:
        """Those that the product says are waiting, with the amounts that Stripe has for them."""
        latest: dict[str, Refund] = {
            each.metadata.get("settlement_refund", each.id): each
            for each in self.sandbox.records().refunds
            if each.customer == self.customers[account].id
        }
        return {
            refund.id: refund.amount_minor
            for thread, refund in latest.items()
            for need in self.needs
            if refund.status == "failed"
            and need["account"] == account
            and (thread == f"refund/{need['ticket']}" or refund.id in need["reason"])
        }

    # The end

    def settle(self) -> None:
        """Tie up every loose end, after which the order of what went before should not matter."""
        self.diary.append("# Settling")
        for customer in self.customers.values():
            self.sandbox.set_default_method(customer.id, GOOD_CARD)
        for dispute in self.sandbox.records().disputes:
            if dispute.status not in ("won", "lost"):
                self.close_dispute(dispute.id, "won")
        for refund_id in list(self.unadopted):
            self.adopt(refund_id)
        self._clear(MONTHS)
        for month, seller in LAST_MONTHS.items():
            for account in self.customers:
                self.update(account, seller=seller, collection="automatic")
            self._clear([month])

    def _clear(self, months: Sequence[str]) -> None:
        tries: Counter[str] = Counter()
        self.run(*months)
        for _ in range(_MOST_PASSES):
            lines = len(self.diary)
            for need in self.needs:
                if need in self.needs and (advice := need["commands"]):
                    self.follow(need, advice[tries[advice[0]] % len(advice)])
                    tries[advice[0]] += 1
            for need in (each for each in self._all_needs if each["account"] == YEARLY):
                advice = need["commands"][0].removeprefix("settlement ")
                self.type(advice.replace("NAME", "finance-lead").replace("WHY", "Checked"))
            for bill in self.bills:
                if bill.state in ("unpaid", "invoiced"):
                    self.record_payment(bill)
            # One more run, since a bill that was just invoiced may have a correction due.
            self.run(months[-1])
            if len(self.diary) == lines + 1 and not self._all_needs:
                return
        raise Broken(f"Following the advice never clears these: {self._all_needs}")

    def judge(self) -> Iterator[str]:
        records = self.sandbox.records()
        for account, customer in self.customers.items():
            (balance,) = self.ask(f"statement {account} --json").json["balances"]
            said = {name: pence(each) for name, each in balance.items() if name != "currency"}
            yield from (f"{account}: {what}." for what in model.check(customer, records, said))
        (balance,) = self.ask(f"statement {YEARLY} --json").json["balances"]
        billed = pence(balance["invoiced"]) - pence(balance["credited"])
        if billed != self.years[-1].price:
            yield f"{YEARLY}: it has been billed {billed}, not {self.years[-1].price}."
        for month in self._waiting:
            for finding in self.ask(f"audit {month} --json").json["findings"]:
                yield f"The audit of {month} found {finding}."
        self.sandbox.advance(timedelta(days=4))  # For a payout to arrive.
        self.payouts()
        if waiting := self.ask("payouts --json").json["waiting"]:
            yield f"Stripe has moved money that the books never took up: {waiting}."
        if self.closed_journal and self.past_journal() != self.closed_journal:
            yield "The journal of a closed month has changed."

    def _sign_up(self) -> None:
        """Accounts differ in usage from month to month, and the last has a discount at first."""
        self.sandbox.reset()
        accounts = list(self.customers)
        self.load("accounts", list(map(cases.account_row, accounts)))
        self.update(accounts[0], collection="invoice")
        start = f"{MONTHS[0]}-01"
        self.load(
            "subscriptions", [{"account": a, "plan": "starter", "start": start} for a in accounts]
        )
        self.load("accounts", [cases.account_row(YEARLY) | {"collection": "invoice"}])
        self.load("subscriptions", [{"account": YEARLY, "plan": "annual", "start": start}])
        discount = {"kind": "amount_off", "value": "50", "first_day": start, "last_day": start}
        self.load("adjustments", [{"account": accounts[-1], **discount}])
        self.customers[accounts[-1]].amount_off[MONTHS[0]] = 5000
        for bill, calls in zip(self.bills, itertools.cycle(_FIRST_CALLS)):
            self.customers[bill.account].calls[bill.month] = calls
        self.load(
            "usage", [self.usage(b, self.customers[b.account].calls[b.month]) for b in self.bills]
        )

    def change_year(self, kind: str, row: Mapping[str, object], year: Year) -> None:
        self.diary.append(f"# {YEARLY} is imported with {row}")
        self.load(kind, [{"account": YEARLY, **row}], "--replace" * (kind == "adjustments"))
        self.years.append(year)

    def undo_year(self) -> None:
        imports = self.ask("imports --json").json["imports"]
        own = (e for e in imports if e["kind"] in ("subscriptions", "adjustments"))
        last = [each["id"] for each in own if not each["undone_by"]][-1]
        if self.type(f"undo-import {last} {SIGNED}").code:
            raise Broken(f"Import {last} could not be taken back.")
        self.years.pop()

    def usage(self, bill: Bill, calls: int) -> dict[str, object]:
        """Always on one day of the month, so that `--replace` replaces all of it."""
        at = f"{bill.month}-10T12:00:00Z"
        event = {"id": self.name("event"), "meter": "calls", "timestamp": at}
        return {"account": bill.account, "quantity": calls, **event}
