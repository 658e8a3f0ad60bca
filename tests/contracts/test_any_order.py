"""Promise 8: random contracts, entered and run in a random order, cost what the judge says."""

import random
from datetime import date, timedelta

import pytest

from tests.contracts.judge import Contract, Plan, cost, later
from tests.support.office import account_row

FIRST = date(2025, 1, 1)
PLANS = {
    "arrears": Plan(2900, in_advance=False, call=10, included=50),
    "floor": Plan(1000, in_advance=False, call=7, minimum=4000),
    "monthly": Plan(3100, call=5),
    "dear": Plan(9999),
    "quarterly": Plan(10000, months=3, call=3, minimum=5000),
    "annual": Plan(36500, months=12),
    "premium": Plan(100000, months=12, call=1),
    "committed": Plan(48000, months=12, call=2, at_renewal=True),
}
ADD_ONS = ["dear", "annual"]  # They have no meter, so usage needn't name a subscription.


def config_of(name, plan):
    lines = [f"[plans.{name}]", 'currency = "GBP"', f'fee = "{plan.fee}e-2"']
    lines += [f'minimum = "{plan.minimum}e-2"']
    lines += ['billed = "advance"'] * plan.in_advance
    lines += ['reductions = "at_renewal"'] * plan.at_renewal
    lines += [f'interval = "{ {1: "month", 3: "quarter", 12: "year"}[plan.months] }"']
    price = f'unit_price = "{plan.call}e-2", included = {plan.included}'
    lines += [f'charges = [{{ meter = "calls", model = "per_unit", {price} }}]'] * bool(plan.call)
    return "\n".join(lines) + "\n"


class Inventor:
    def __init__(self, seed, months):
        self.random = random.Random(seed)
        self.last_day = later(FIRST, months) - timedelta(1)

    def day(self, since=FIRST):
        day = since + timedelta(self.random.randint(0, max((self.last_day - since).days, 0)))
        return max(day.replace(day=1), since) if self.sometimes(3) else day

    def sometimes(self, one_in):
        return self.random.randrange(one_in) == 0

    def rows(self, name, plans):
        """A first row with every column, and later ones with only some."""
        start = self.day() if self.sometimes(3) else FIRST + timedelta(self.random.randrange(40))
        rows = {start: self.row(name, plans, start, 1)}
        for _ in range(self.random.randrange(3)):
            day = self.day(start)
            rows.setdefault(day, self.row(name, plans, day, 2))
        return list(rows.values())

    def row(self, name, plans, start, one_in):
        columns = {
            "seats": self.random.randint(1, 5),
            "fee": self.random.randint(0, 400) if self.sometimes(4) else None,
            "end": self.day(start) if self.sometimes(4) else None,
        }
        if one_in == 1:
            trial = timedelta(self.random.randrange(45))
            columns["trial_end"] = start + trial if self.sometimes(4) else None
        given = columns if self.sometimes(one_in) else {}
        return {"subscription": name, "plan": self.random.choice(plans), "start": start} | given

    def adjustment(self):
        kind = self.random.choice(["percent_off", "percent_off", "amount_off", "waive_days"])
        first = self.day()
        row = {"kind": kind, "first_day": first, "last_day": self.day(first), "months": None}
        if kind == "waive_days":
            return row | {"value": None, "last_day": first + timedelta(self.random.randrange(20))}
        if self.sometimes(3):
            row |= {"last_day": None, "months": self.random.randint(1, 4)}
        return row | {"value": self.random.choice([10, 15, 33, 50, 100])}

    def contract(self):
        rows = self.rows("main", list(PLANS))
        rows += self.rows("extra", ADD_ONS) if self.sometimes(3) else []
        return Contract(
            rows,
            [self.adjustment() for _ in range(self.random.randrange(3))],
            [self.event() for _ in range(self.random.randrange(5))],
            [self.charge() for _ in range(self.sometimes(4))],
        )

    def moved_in(self):
        """A contract in the middle of a year that another system billed, and that year's price."""
        contract, plan = self.contract(), self.random.choice(["annual", "premium", "committed"])
        start, seats = FIRST - timedelta(self.random.randint(1, 360)), self.random.randint(1, 5)
        year = {"subscription": "main", "plan": plan, "start": start, "seats": seats}
        if self.sometimes(2):
            year["billed_through"] = later(start, 12) - timedelta(1)
        contract.subscriptions.insert(0, year)
        return contract, PLANS[plan].fee * seats

    def event(self):
        return {"day": self.day(), "quantity": self.random.randint(1, 900)}

    def charge(self):
        amount = self.random.randint(1, 300)
        return {"date": self.day(), "amount": amount, "description": "Work", "currency": "GBP"}


class Clerk:
    """Enters rows through the command line's own code, a file for each set of columns."""

    def __init__(self, office):
        self.office, self.events = office, 0

    def enter(self, kind, rows):
        files = {}
        for account, row in rows:
            if kind == "usage":
                self.events += 1
                when = {"id": self.events, "timestamp": f"{row['day']}T12:00:00Z"}
                row = when | {"meter": "calls", "quantity": row["quantity"]}
            files.setdefault(tuple(row), []).append({"account": account} | row)
        for file in files.values():
            self.office.load(kind, *file, flags="--add" * (kind in ("adjustments", "charges")))
        return len(files)

    def undo(self, files):
        imports = self.office.cli("imports --json").json["imports"]
        for each in [each for each in imports if not each["undone_by"]][::-1][:files]:
            self.office.cli(f"undo-import {each['id']} --by clerk")

    def run(self, period):
        """Whatever waits is approved."""
        while self.office.cli(f"run {period}", expect=None).code:
            waiting = self.office.cli("approvals --json").json["approvals"]
            assert waiting, self.office.cli("check", expect=None).out
            for each in waiting:
                what = f"{each['account']} {each['period']}"
                what = f"--ticket {each['ticket']}" if each["ticket"] else what
                self.office.cli(f"approve {what} --by lead")


def play(office, seed, accounts, months):
    inventor, clerk = Inventor(seed, months), Clerk(office)
    chance = inventor.random
    office.config = f'first_period = "{FIRST:%Y-%m}"\n' + office.config
    office.config += "".join(config_of(*each) for each in PLANS.items())
    office.configure()
    contracts = {f"a{n}": inventor.contract() for n in range(accounts)}
    elsewhere = {}
    for name in (f"m{n}" for n in range(accounts // 3)):
        contracts[name], elsewhere[name] = inventor.moved_in()
    on_terms = {"collection": "invoice"}
    office.load("accounts", *(account_row(name, **on_terms) for name in contracts))

    periods = [f"{later(FIRST, n):%Y-%m}" for n in range(months)]
    periods += [str(inventor.day()) for _ in range(months // 2)]
    periods.sort(key=lambda period: int(period[:4]) * 12 + int(period[5:7]) + chance.gauss(0, 1.5))
    entries = [
        (0 if is_first else chance.randrange(len(periods)), kind, account, row)
        for account, contract in contracts.items()
        for kind, rows in vars(contract).items()
        for row in rows
        # Days that we have invoiced never count as billed elsewhere, so those rows come first.
        for is_first in [inventor.sometimes(2) or row.get("start", FIRST) < FIRST]
    ]
    for step, period in enumerate(periods):
        for kind in vars(Contract()):
            clerk.enter(kind, [(a, row) for at, k, a, row in entries if (at, k) == (step, kind)])
        wrong = 0
        if inventor.sometimes(3):
            victims = chance.sample(sorted(contracts), accounts // 3)
            for kind, make in (
                ("subscriptions", lambda: inventor.row("main", list(PLANS), inventor.day(), 1)),
                ("adjustments", inventor.adjustment),
                ("usage", inventor.event),
            ):
                wrong += clerk.enter(kind, [(account, make()) for account in victims])
        clerk.run(period)
        clerk.undo(wrong)

    # One more month takes the corrections that are left.
    last = later(FIRST, months)
    clerk.run(f"{last:%Y-%m}")
    billed = office.sql(
        """SELECT account, sum(CASE kind WHEN 'invoice' THEN 1 ELSE -1 END * (
                   SELECT sum((line ->> 'amount_minor')::bigint * sign)
                   FROM (VALUES ('lines', 1), ('discounts', -1)) part(name, sign),
                        json_array_elements(body -> 'draft' -> name) line)) AS pence,
               sum(json_array_length(body -> 'draft' -> 'lines')) AS lines
           FROM documents JOIN bills ON id = bill_id WHERE series <> '' GROUP BY 1"""
    )
    billed = {row.account: row for row in billed}
    wrong = {}
    for account, contract in contracts.items():
        right = cost(contract, PLANS, later(last, 1) - timedelta(1)) - elsewhere.get(account, 0)
        pence, lines = billed[account][1:] if account in billed else (0, 0)
        if abs(int(pence) - right) > lines:
            wrong[account] = (int(pence), round(right), contract)
    assert not wrong, f"{len(wrong)} of {len(contracts)} accounts are billed wrongly"
    assert len(billed) > accounts // 2
    assert office.sql("SELECT FROM bills WHERE length(period) = 10 AND state = 'invoiced'")
    assert office.sql("SELECT FROM journal WHERE event = 'elsewhere'")
    for period in (periods[0][:7], f"{last:%Y-%m}"):
        office.cli(f"audit {period}")


def test_a_few_months(office):
    play(office, seed=1, accounts=9, months=4)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_over_a_year(office):
    play(office, seed=2, accounts=18, months=14)
