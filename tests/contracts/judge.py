"""What a contract costs, found by walking its days. It knows nothing of bills, or of `settlement`.

A contract is the rows of its files, as dicts with real dates. Amounts are in pence, and exact.
"""

from calendar import monthrange
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date, timedelta
from fractions import Fraction

DAY = timedelta(days=1)


@dataclass(frozen=True)
class Plan:
    fee: int
    months: int = 1
    in_advance: bool = True
    call: int = 0
    included: int = 0
    minimum: int = 0
    at_renewal: bool = False


@dataclass
class Contract:
    subscriptions: list = field(default_factory=list)
    adjustments: list = field(default_factory=list)
    usage: list = field(default_factory=list)
    charges: list = field(default_factory=list)


@dataclass
class Day:
    """One day of one subscription."""

    day: date
    name: str
    plan: str
    term: tuple | None = None
    """Its first and last day. None in a trial."""
    billed_by: date | None = None
    fee: Fraction = Fraction(0)


def days_of(first, last):
    return [first + DAY * n for n in range((last - first).days + 1)]


def month_of(day):
    return day.replace(day=1)


def later(day, months):
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))


def in_force(rows, day):
    """The latest row to have started, with what it keeps of those before it."""
    found = None
    for row in sorted((each for each in rows if each["start"] <= day), key=lambda r: r["start"]):
        kept = {"seats": 1, "end": None, "trial_end": None, "fee": None}
        if found and (found["end"] or date.max) >= row["start"]:
            kept = {key: found[key] for key in kept}
            kept["fee"] = found["fee"] if found["plan"] == row["plan"] else None
        found = kept | row
    return found if found and (found["end"] or date.max) >= day else None


def walk(name, rows, plans, until):
    """Each day of one subscription, with the term that it is in and its fee."""
    before = held = is_kept = None
    for day in days_of(min(row["start"] for row in rows), until):
        row = in_force(rows, day)
        is_bound = held and is_kept and day <= before.term[1]
        if is_bound and (not row or plans[row["plan"]].months < plans[held["plan"]].months):
            row = held
        if row is None or (row["trial_end"] or date.min) >= day:
            before = held = None
            if row:
                yield Day(day, name, row["plan"])
            continue
        plan = plans[row["plan"]]
        was = held and plans[held["plan"]]
        if not was or (was.months, was.in_advance) != (plan.months, plan.in_advance):
            anchor, passed = month_of(day) if plan.months == 1 else day, 0
            is_new = True
        elif is_new := day > before.term[1]:
            passed += plan.months
        term = later(anchor, passed), later(anchor, passed + plan.months) - DAY
        price = plan.fee if row["fee"] is None else row["fee"] * 100
        fee = Fraction(price * row["seats"], len(days_of(*term)))
        if is_new:
            billed_by, is_kept = day - DAY if before and plan.in_advance else day, plan.at_renewal
        elif is_kept:
            fee = max(fee, before.fee)
        yield (before := Day(day, name, row["plan"], term, billed_by, fee))
        held = row


def dates_of(discount, main):
    if not discount.get("months"):
        return discount["first_day"], discount["last_day"]
    first = discount["first_day"]
    onward = [each for each in main if each.day >= first]
    if onward and not onward[0].term and month_of(onward[0].day) == month_of(first):
        first = next((each.day for each in onward if each.term), date(9000, 1, 1))
    return month_of(first), later(month_of(first), discount["months"]) - DAY


def cost(contract, plans, last_day):
    """In pence and before tax, once every month up to `last_day` has been run."""
    by_name = defaultdict(list)
    for row in contract.subscriptions:
        by_name[row["subscription"]].append(row)
    until = later(last_day, 25)
    days = [day for name, rows in by_name.items() for day in walk(name, rows, plans, until)]
    main = [each for each in days if each.name == "main"]
    waived = {
        day
        for each in contract.adjustments
        if each["kind"] == "waive_days"
        for day in days_of(each["first_day"], each["last_day"])
    }
    percents, amounts = (
        [(a["value"], *dates_of(a, main)) for a in contract.adjustments if a["kind"] == kind]
        for kind in ("percent_off", "amount_off")
    )

    def is_long(each):
        return plans[each.plan].months > 1

    def left_in_month(day):
        off = sum(p for p, first, last in percents if month_of(first) <= month_of(day) <= last)
        return Fraction(100 - min(off, 100), 100)

    def left_in_term(each):
        covers = (each.day, each.term[0])
        off = sum(p for p, first, last in percents if any(first <= d <= last for d in covers))
        return Fraction(100 - min(off, 100), 100)

    # What a fixed amount can come off: a month, or a long term of one subscription.
    pots = Counter()
    for each in days:
        if each.term and each.billed_by <= last_day and each.day not in waived:
            if is_long(each):
                pots[each.name, each.term] += each.fee * left_in_term(each)
            else:
                pots[month_of(each.day)] += each.fee * left_in_month(each.day)
    for run in runs_on_one_plan(each for each in days if each.day <= last_day):
        plan, month = plans[run[0].plan], month_of(run[0].day)
        calls = sum(u["quantity"] for u in contract.usage if run[0].day <= u["day"] <= run[-1].day)
        used = max(calls - plan.included, 0) * plan.call
        paid = [each for each in run if each.term and each.day not in waived]
        floor = Fraction(plan.minimum * len(paid), monthrange(month.year, month.month)[1])
        pots[month] += max(used, floor - sum(each.fee for each in paid)) * left_in_month(month)
    for charge in contract.charges:
        pots[month_of(charge["date"])] += charge["amount"] * 100

    long_months = {month_of(each.day) for each in main if is_long(each)}
    for amount, first, last in amounts:
        months = {month_of(day) for day in days_of(first, min(last, until))} - long_months
        long_days = [each for each in main if each.term and is_long(each)]
        terms = {each.term for each in long_days if first <= each.term[0] <= last}
        terms = terms or [each.term for each in long_days if first <= each.day <= last][:1]
        for pot in (*months, *(("main", term) for term in terms)):
            pots[pot] = max(pots[pot] - amount * 100, 0)
    return sum(pots.values())


def runs_on_one_plan(days):
    """Unbroken days of one subscription, on one plan and in one month."""
    runs = []
    for each in days:
        last = runs[-1][-1] if runs else None
        same = last and (last.name, last.plan, last.day + DAY) == (each.name, each.plan, each.day)
        if same and each.day.day != 1:
            runs[-1].append(each)
        else:
            runs.append([each])
    return runs
