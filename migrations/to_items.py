"""Build items from the bills of Settlement 0.1 and 0.2, so that upgrading moves no money.

Each old document gets items for what it charged. Then the contract *as it was billed* is rated
under today's rules, and items with no document make up the difference. Whatever still differs from
today's contract is a real correction, which the next run finds as it would any other.
"""

import json
from collections import Counter, defaultdict
from datetime import date
from fractions import Fraction
from functools import cached_property

from sqlalchemy import text

from settlement.billing.contract import Contract
from settlement.billing.credits import credit
from settlement.billing.discounts import Discounts
from settlement.billing.drafts import Document, Draft, Unbillable
from settlement.billing.inclusive import shared_out
from settlement.billing.inputs import Adjustment, History, Inputs, Subscription
from settlement.billing.items import ITEMS, Billed, Item, subtract, total
from settlement.billing.money import round_half_up
from settlement.billing.periods import DAY, Period, runs_of
from settlement.billing.plans import MONTHS
from settlement.billing.pricing import Pricing
from settlement.billing.readings import Reading
from settlement.billing.segments import all_segments, changed_rows, segments
from settlement.billing.terms import Schedule, priced

LONG_AGO = date(2000, 1, 1)
_BILLS = """
    SELECT b.*, EXISTS (SELECT FROM payments WHERE bill_id = b.id) AS is_committed,
        EXISTS (SELECT FROM documents WHERE cause = b.id) AS is_invoiced,
        EXISTS (SELECT FROM restatements WHERE bill_id = b.id) AS is_restated,
        EXISTS (SELECT FROM bills later WHERE (later.account, later.period) = (b.account, b.period)
                AND later.revision > b.revision) AS is_rebilled
    FROM bills b WHERE account = :account AND inputs IS NOT NULL ORDER BY period, revision"""
_DOCUMENTS = """
    SELECT d.cause, d.bill_id, d.number, d.body, r.corrects FROM documents d
        JOIN bills b ON b.id = d.bill_id LEFT JOIN refunds r ON r.id = d.cause
    WHERE account = :account ORDER BY issued_at, d.kind, number"""
_REJECTED = """
    SELECT r.* FROM refunds r JOIN bills b ON b.id = r.bill_id JOIN grants g ON g.thread_id = r.id
    WHERE account = :account AND corrects IS NOT NULL AND decision = 'rejected'
      AND b.unwinding IS NULL AND NOT EXISTS (
          SELECT FROM refunds later WHERE (later.bill_id, later.corrects) = (r.bill_id, r.corrects)
            AND later.requested_at > r.requested_at)"""


def fill(link, settings):
    """Return what to tell the operator."""
    run = link.scalars(text("SELECT period FROM months ORDER BY 1")).all()
    notices = []
    for name in link.scalars(text("SELECT id FROM accounts ORDER BY 1")).all() if run else ():
        account = Account(link, name, settings, run)
        account.convert()
        notices += [f"{name}: {notice}" for notice in account.notices]
    link.execute(text("DELETE FROM usage_changes"))
    return notices


class OldBill:
    def __init__(self, row, entries):
        self.row, self.id, self.entries = row, row.id, entries
        self.late = row.inputs.get("late", [])
        self.history = row.inputs.get("history") or {}
        gone = ("rules", "late", "history", "warnings")
        self.inputs = Inputs.model_validate({k: v for k, v in row.inputs.items() if k not in gone})
        self.month = self.inputs.month
        self.draft = row.draft and Draft.model_validate(row.draft)
        self.reading = row.reading and Reading.model_validate(row.reading)
        self.read = self.reading.adjustments if self.reading and not self.reading.problem else ()
        if row.inputs.get("rules", 1) < 2:
            self.read = tuple(filter(None, map(self._for_this_month, self.read)))
        if row.unwinding and not row.is_committed:
            self.read = ()

    def _for_this_month(self, change):
        """In 0.1, a change from a note held for its own bill alone."""
        if change.kind != "end_subscription":
            return change.within(self.month) if change.lasts else change
        if change.ends_on < self.month.last_day:
            rest = {"first_day": change.ends_on + DAY, "last_day": self.month.last_day}
            return Adjustment(kind="waive_days", reason=change.reason, **rest)
        return None

    @property
    def passing(self):
        return [each.within(self.month) for each in self.read if not each.lasts]

    @property
    def includes_tax(self):
        own = segments(self.inputs.subscriptions, self.month)
        return any(self.inputs.plans[each.plan].includes_tax for each in own)


class Account:
    def __init__(self, link, name, settings, run):
        self.link, self.name, self.run, self.notices = link, name, run, []
        query = "SELECT cause, entries FROM billed_fees f JOIN bills b ON b.id = bill_id"
        self.entries = dict(self.all(f"{query} WHERE account = :account"))
        self.bills = {r.id: OldBill(r, self.entries.get(r.id, [])) for r in self.all(_BILLS)}
        self.standing = [each for each in self.bills.values() if not each.row.is_rebilled]
        self.plans = {n: p for each in self.bills.values() for n, p in each.inputs.plans.items()}
        self.plans |= settings.plans if settings else {}
        self.first = Period.parse((settings and settings.first_period) or run[0])
        self.rows = [
            Subscription(
                **{key: getattr(row, key) for key in ("plan", "seats", "fee", "trial_end")},
                **{"start": row.first_day, "end": row.last_day, "name": row.subscription},
            )
            for row in self.all("SELECT * FROM subscriptions WHERE account = :account")
        ]
        self.anchors = self._anchors()
        self.rated = {}
        """The contract as it was billed, before discounts: each term's fees, and each month's."""
        self.recorded = []
        """The items so far that count as billed, each with its bill's id."""
        self.lumps = []
        """Late usage and its corrections, which the months' pinned usage doesn't include."""
        self.unseen = set()

    def all(self, query, **params):
        result = self.link.execute(text(query), {"account": self.name} | params)
        return result.all() if result.returns_rows else None

    def convert(self):
        self._give_dates()
        self._agree()
        self._issued()
        self._rejected()
        self._from_before()
        self._settle()
        for bill in self.bills.values():
            self._finish(bill)
        self._mark()

    @cached_property
    def today(self):
        return Inputs.model_construct(
            account=self.name,
            period=self.run[-1],
            subscriptions=tuple(self.rows),
            plans=self.plans,
            history=History(since=LONG_AGO, first_period=str(self.first), anchors=self.anchors),
        )

    @cached_property
    def schedule(self):
        until = Period.parse(self.run[-1]).plus(120).last_day
        return Schedule(self.today, all_segments(self.rows, until, ()), self.plans, LONG_AGO)

    def _anchors(self):
        """0.2 counted a year from the start of its trial. It still renews on that day."""
        terms = [e["term"] for own in self.entries.values() for e in own]
        terms = [each for each in terms if MONTHS[each["cadence"]] > 1]
        found = {}
        for row in (each for each in self.rows if each.trial_end):
            own = (t for t in terms if t["subscription"] == row.name)
            if starts := [t["first_day"] for t in own if t["last_day"] > str(row.trial_end)]:
                found[row.trial_end + DAY] = date.fromisoformat(min(starts))
        for day, anchor in found.items():
            self.all("INSERT INTO anchors VALUES (:account, :day, :anchor)", day=day, anchor=anchor)
        return found

    def _give_dates(self):
        """`months` used to count bills. Each such discount now runs over what those billed."""
        query = "SELECT * FROM adjustments WHERE account = :account AND months IS NOT NULL"
        for row in self.all(query):
            terms = dict.fromkeys(part.term for part in self.schedule.parts if part.term)
            main = [t for t in terms if t.subscription == next(iter(terms)).subscription]
            first_day, last_day = row.first_day, row.last_day
            if coming := [t for t in main if t.billing_month >= Period.of(first_day)][: row.months]:
                if coming[0].cadence != "arrears":
                    first_day, last_day = coming[0].first_day, coming[-1].last_day
                elif main[0] is coming[0] and coming[0].first_day > first_day:
                    first_day = coming[0].first_day
                    last_day = Period.of(first_day).plus(row.months - 1).last_day
            self.all(
                """UPDATE adjustments SET months = NULL, first_day = :first, last_day = :last
                   WHERE id = :id""",
                id=row.id,
                first=first_day,
                last=last_day,
            )
            self.notices.append(
                f"its {row.kind} of {row.value} with months = {row.months} now runs from "
                f"{first_day} to {last_day}."
            )

    def _agree(self):
        """Find the discounts and waivers as the old bills saw them."""
        pinned = {
            (each.kind, each.value, each.reason, each.first_day): each
            for bill in self.standing
            for each in bill.inputs.adjustments
        }
        self.agreed, self.changed, self.coming, kept = [], [], [], set()
        for row in self.all("SELECT * FROM adjustments WHERE account = :account ORDER BY id"):
            given = {key: getattr(row, key) for key in ("id", "kind", "first_day", "last_day")}
            value = None if row.value is None else str(row.value)
            each = Adjustment(**given, value=value, reason=row.reason, reach="term")
            its = [bill for bill in self.standing if each.overlaps(bill.month)]
            if any((row.import_id or 0) > (bill.row.last_import or 0) for bill in its):
                self.changed.append(each)
                continue
            if not its and each.kind != "waive_days" and str(each.last_day)[:7] > self.run[-1]:
                self.coming.append(each)  # No bill has given it yet, so it is still owed.
                continue
            self.agreed.append(each)
            kept.add((each.kind, each.value, each.reason))
            if its:  # It has been billed as it is, so nobody is asked how far it reaches.
                self.all("UPDATE adjustments SET reach = 'term' WHERE id = :id", id=row.id)
        removed = [each for key, each in pinned.items() if key[:3] not in kept]
        self.agreed += removed
        self.changed += removed
        self.noted = [a for bill in self.standing if bill.row.is_committed for a in bill.passing]

    # From old documents to items

    def _issued(self):
        for row in self.all(_DOCUMENTS):
            bill, document = self.bills[row.bill_id], Document.model_validate(row.body)
            entries = self.entries.get(row.cause, [])
            items, lumps, sign = [], [], 1 if document.kind == "invoice" else -1
            if bill.row.is_rebilled:
                pass
            elif row.cause == bill.id:
                items, lumps = self._of_bill(bill)
            elif row.corrects == "fees":
                items = self._of_entries(entries, self._learn(entries))
            elif row.corrects:
                lumps = [self._less_usage(bill, row.corrects, document.draft)]
            self.recorded += [(bill.id, each) for each in items]
            self.lumps += [(bill.id, each) for each in lumps]
            items += lumps
            parts = shared_out(document.draft, items, sign)
            if row.cause in self.entries and (row.cause == bill.id or row.corrects):
                pennies = _to_match(_deferred(document, entries), items, parts, document)
                items, parts = [*items, *pennies], parts + [(n, 0) for n in pennies.values()]
                self._insert([each.undone() for each in pennies], bill.id, source="upgrade")
            self._insert(items, bill.id, cause=row.cause, parts=parts, day=document.issued_on)
        for bill in self.standing:
            if bill.draft and bill.row.unwinding and not bill.row.is_invoiced:
                items, _ = self._of_bill(bill)
                self.recorded += [(bill.id, each) for each in items]
                self._insert(items, bill.id, source="cancelled")

    def _of_bill(self, bill):
        """Its items, and its late usage. What a cancelled bill corrected is still to be billed."""
        own = ("arrears", str(bill.month.first_day))
        entries = [e for e in bill.entries if (e["term"]["cadence"], e["term"]["first_day"]) != own]
        lumps = [
            _sum(Period.parse(e["period"]), e["currency"], e.get("includes_tax", False), minor)
            for e in bill.late
            if (minor := e["amount_minor"])
        ]
        due = Contract(self._as_pinned(bill), bill.read).due
        charges = [each for each in due if each.kind == "charge"]
        others = [*lumps, *charges, *(_of_entry(each) for each in entries)]
        if bill.row.unwinding:
            entries = [each for each in entries if _key(each) not in self.rated]
            lumps = [each for each in lumps if each.group.month == bill.month]
            charges = []

        month = defaultdict(list)
        for item in due:
            if item.cadence == "arrears" and item.kind not in ("charge", "discount"):
                is_fee = item.kind in ("fee", "waiver")
                month[item.subscription if is_fee else None, *own].append(item)
        self.rated |= month | {("charge", each.subject): [each] for each in charges}
        months = {bill.month, *self._learn(entries), *(each.group.month for each in charges)}

        rate = 1 + sum(Fraction(tax.percent) for tax in bill.draft.taxes) / 100
        if is_gross := bill.includes_tax:
            rest = bill.draft.total_minor
            rest -= sum(e.amount_minor * (1 if e.includes_tax else rate) for e in others)
        else:
            rest = bill.draft.net_minor
            rest -= sum(e.amount_minor / Fraction(rate if e.includes_tax else 1) for e in others)
        rest = _sum(bill.month, bill.draft.currency, is_gross, round_half_up(Fraction(rest)))
        sums = [rest, *charges, *map(_of_entry, entries)]
        return self._explained(sums, months, bill.passing), lumps

    def _of_entries(self, entries, months):
        return self._explained(list(map(_of_entry, entries)), months)

    def _explained(self, sums, months, passing=()):
        """Where today's rules give the same amount, their items take the place of a bare sum."""
        recorded = [each for _, each in self.recorded if each.group.month in months]
        change = subtract(self._baseline(months, passing), recorded)
        items = []
        for group in dict.fromkeys(each.group for each in sums):
            old, new = ([each for each in both if each.group == group] for both in (sums, change))
            items += new if total(new) == total(old) else [e for e in old if e.amount_minor]
        return items

    def _learn(self, entries):
        """Each entry has its whole term as the rows stood then. Returns the terms' months."""
        for entry in entries:
            self.rated[_key(entry)] = [item for fee in entry["fees"] for item in _fee(entry, fee)]
        return {Period.of(date.fromisoformat(entry["term"]["first_day"])) for entry in entries}

    def _less_usage(self, bill, period, note):
        month = next((each for each in self.standing if str(each.month) == period), bill)
        amount_minor = note.total_minor if month.includes_tax else note.net_minor
        return _sum(Period.parse(period), note.currency, month.includes_tax, -amount_minor)

    def _rejected(self):
        """A credit note that a person has rejected stays rejected."""
        for ticket in self.all(_REJECTED):
            bill, entries = self.bills[ticket.bill_id], self.entries.get(ticket.id, [])
            if ticket.corrects == "fees":
                items = self._of_entries(entries, self._learn(entries))
                self.recorded += [(bill.id, each) for each in items]
            else:
                note = credit(bill.draft, [], ticket.amount_minor, "")
                items = [self._less_usage(bill, ticket.corrects, note)]
                self.lumps += [(bill.id, each) for each in items]
            self._insert(items, bill.id, source="rejected")

    # From what was billed to today's rules

    def _as_pinned(self, bill, **history):
        history = History(first_period=str(self.first), anchors=self.anchors, **history)
        return bill.inputs.model_copy(update={"adjustments": self.agreed, "history": history})

    def _baseline(self, months=None, passing=()):
        items = [
            e for own in self.rated.values() for e in own if not months or e.group.month in months
        ]
        agreed = [*self.agreed, *self.noted, *(each for each in passing if each not in self.noted)]
        if not agreed:
            return items
        return items + Discounts(agreed, self.schedule.parts, self.plans).on(items)

    def _from_before(self):
        """The terms that 0.2 took for another system's, or left for a month that was never run."""
        try:
            contract = Contract(self.today.model_copy(update={"adjustments": self.agreed}))
        except Unbillable:  # Its next bill is held, and says why.
            return
        entries = [each for own in self.entries.values() for each in own]
        theirs = {_key(each)[1:] for each in entries if each.get("began_elsewhere")}
        opening = [e for e in contract.elsewhere if (e.cadence, str(e.term_start)) in theirs]
        self.recorded += [(None, each) for each in opening]
        self._insert(opening, None, source="elsewhere")
        drafted = {_key(each) for each in entries}
        waivers = [each for each in self.agreed if each.kind == "waive_days"]
        for term in contract.terms:
            key = (term.subscription, term.cadence, str(term.first_day))
            if term.cadence == "arrears" or key in drafted or term.begins < self.first.first_day:
                continue
            if term.billing_month < self.first:
                self.rated[key] = contract.schedule.fees(term, waivers)
                self.notices.append(
                    f"its term from {term.first_day} to {term.last_day} has never been billed "
                    "here, and still counts as billed elsewhere."
                )
            elif str(term.billing_month) not in self.run:
                self.unseen.add(Period.of(term.first_day))

    def _settle(self):
        """Each difference goes with the first bill for its term, so that `rebill` reverses it."""
        first = {each.group: bill_id for bill_id, each in reversed(self.recorded)}
        rest = defaultdict(list)
        for item in subtract(self._baseline(), [each for _, each in self.recorded]):
            rest[item.group].append(item)
        for group, items in rest.items():
            self._insert(items, first.get(group), source="upgrade")
            self.recorded += [(first.get(group), each) for each in items]
            if total(items) and any(each.group == group for _, each in self.lumps):
                self.unseen.add(group.month)  # Its late usage was priced by the old rules too.

    def _finish(self, bill):
        """Store its inputs as today's code reads them, its draft's items, and its month."""
        row, inputs, items = bill.row, bill.inputs, None
        is_open = not (row.is_invoiced or row.unwinding)
        takes_back = any(e["amount_minor"] < 0 and e["period"] != row.period for e in bill.late)
        if is_open and takes_back and not row.is_committed:  # That now needs a credit note.
            self.all(_DRAFT_AGAIN, id=bill.id)
            return
        if is_open:
            billed = [
                Billed.of(each, bill_id)
                for bill_id, each in (*self.recorded, *self.lumps)
                if each.term_end >= bill.month.first_day
            ]
            inputs = self._as_pinned(bill, billed=billed, noted=self.noted)
            items = self._drafted(bill) if bill.draft else Pricing(inputs).items
            self.recorded += [(bill.id, each) for each in items if not bill.draft]
        reading = bill.reading
        if is_open and reading and bill.read:
            reading = reading.model_copy(update={"adjustments": bill.read})
        self.all(
            """UPDATE bills SET inputs = CAST(:inputs AS json), items = CAST(:items AS jsonb),
                   reading = CAST(:reading AS json) WHERE id = :id""",
            id=bill.id,
            inputs=inputs.model_dump_json(exclude_none=True),
            items=None if items is None else ITEMS.dump_json(items).decode(),
            reading=reading.model_dump_json() if reading else None,
        )
        if not row.is_rebilled and (bill.draft or is_open):
            self._keep_month(bill)

    def _drafted(self, bill):
        items, lumps = self._of_bill(bill)
        months = {bill.month, *(each.group.month for each in items)}
        recorded = [each for _, each in self.recorded if each.group.month in months]
        rest = subtract(self._baseline(months, bill.passing), recorded + items)
        self.recorded += [(bill.id, each) for each in items + rest]
        return items + lumps + [each.but(source="upgrade") for each in rest]

    def _keep_month(self, bill):
        inputs, month = bill.inputs, bill.month
        rows = changed_rows(inputs.subscriptions, month, bill.read)
        used = {each.plan for each in segments(rows, month, bill.passing)} & inputs.plans.keys()
        noted = [each.model_dump(mode="json") for each in bill.passing if bill.row.is_committed]
        self.all(
            """INSERT INTO billed_months VALUES (:account, :day, :zone, :since, :until,
                   CAST(:plans AS jsonb), CAST(:noted AS jsonb))""",
            day=month.first_day,
            zone=inputs.timezone,
            since=inputs.usage_from or month.starts_at(inputs.timezone),
            until=inputs.usage_until or month.ends_at(inputs.timezone),
            plans=json.dumps({name: inputs.plans[name].model_dump(mode="json") for name in used}),
            noted=json.dumps(noted) if noted else None,
        )

    def _mark(self):
        """Have the next run rate all of it, and ask about the changes that 0.2 would ignore."""
        bills = {each.month: each for each in self.standing}
        for month in map(Period.parse, self.run):
            now, bill = segments(self.rows, month), bills.get(month)
            if bill is None:
                plans = filter(None, (self.plans.get(each.plan) for each in now))
                is_changed = any(p.billed == "arrears" or p.charges or p.minimum for p in plans)
            else:
                then = segments(changed_rows(bill.inputs.subscriptions, month, bill.read), month)
                is_changed = _days(now) != _days(then) and not bill.history
            self.unseen |= {month} if is_changed else set()
        for each in self.changed:
            items = (item for own in self.rated.values() for item in own)
            self.unseen |= {
                item.group.month
                for item in items
                if each.first_day <= item.term_end and each.last_day >= item.term_start
                if each.kind != "waive_days" or item.cadence == "arrears"
            }
        for each in self.coming:  # In 0.2 it might have met no bill, and so given nothing.
            items = (item for own in self.rated.values() for item in own)
            long = (item for item in items if MONTHS[item.cadence] > 1)
            self.unseen |= {item.group.month for item in long if each.first_day <= item.term_end}
        self.unseen -= {each.month for each in self.standing if each.row.is_restated}
        marks = [(LONG_AGO, False), *((month.first_day, True) for month in sorted(self.unseen))]
        for since, unseen in marks:
            query = (
                "INSERT INTO changes (account, since, unseen) VALUES (:account, :since, :unseen)"
            )
            self.all(query, since=since, unseen=unseen)

    def _insert(self, items, bill_id, *, cause=None, source="document", parts=(), day=None):
        rows = ITEMS.dump_python([each.but(source=source) for each in items], mode="json")
        for row, (net_minor, tax_minor) in zip(rows, parts, strict=False):
            row.update(net_minor=net_minor, tax_minor=tax_minor)
        if rows:
            columns = ", ".join(rows[0])
            self.all(
                f"""INSERT INTO items (account, bill_id, cause, day, {columns})
                    SELECT :account, :bill, :cause, coalesce(:day, current_date), {columns}
                    FROM jsonb_populate_recordset(NULL::items, CAST(:rows AS jsonb))""",
                bill=bill_id,
                cause=cause,
                day=day,
                rows=json.dumps(rows),
            )


_DRAFT_AGAIN = """
    WITH woken AS (UPDATE threads SET due_at = now(), hold = NULL WHERE id = :id)
    UPDATE bills SET state = 'pending', edition = edition + 1, inputs = NULL, reading = NULL,
        draft = NULL, digest = NULL, subtotal_minor = NULL, discount_minor = NULL,
        tax_minor = NULL, total_minor = NULL WHERE id = :id"""


def _days(found):
    return {(e.name, e.plan, e.seats, e.fee, e.trial_end, day) for e in found for day in e.days}


def _key(entry):
    term = entry["term"]
    return term["subscription"], term["cadence"], term["first_day"]


def _in_term(entry, **fields):
    term = entry["term"]
    return Item(
        subscription=term["subscription"],
        cadence=term["cadence"],
        term_start=term["first_day"],
        term_end=term["last_day"],
        currency=term["currency"],
        includes_tax=term.get("includes_tax", False),
        **fields,
    )


def _fee(entry, fee):
    item = _in_term(
        entry,
        kind="fee",
        quantity=fee["seats"],
        negotiated=fee.get("negotiated", False),
        amount_minor=0,
        **{key: fee[key] for key in ("plan", "label", "price", "first_day", "last_day")},
    )
    runs = runs_of(map(date.fromisoformat, fee.get("waived", ())))
    return priced(
        item, [Adjustment(kind="waive_days", first_day=r[0], last_day=r[-1]) for r in runs]
    )


def _of_entry(entry):
    """What was paid for it, with no working."""
    term, fees = entry["term"], entry["fees"]
    days = entry.get("days") or (
        fees[-1]["first_day"] if fees else term["first_day"],
        term["last_day"],
    )
    return _in_term(
        entry,
        kind="remainder",
        label=fees[-1]["label"] if fees else "Unused time",
        first_day=days[0],
        last_day=days[1],
        amount_minor=entry["paid_minor"],
    )


def _sum(month, currency, includes_tax, amount_minor):
    return Item.in_arrears(
        month,
        kind="remainder",
        label="Service",
        first_day=month.first_day,
        last_day=month.last_day,
        currency=currency,
        includes_tax=includes_tax,
        amount_minor=amount_minor,
    )


# Deferred revenue, which 0.2 worked out from each document's lines


def _deferred(document, entries):
    draft = document.draft
    if document.kind == "invoice":
        base = sum(e.amount_minor for e in draft.lines if e.kind not in ("charge", "late_usage"))
        kept = max(1 - Fraction(draft.discount_minor, base), 0) if base > 0 else 1
        fees = (e for e in draft.lines if e.kind in ("fee", "unused", "waiver") and e.first_day)
        spans = [(Fraction(e.amount_minor) * kept, e.first_day, e.last_day) for e in fees]
    else:
        share = Fraction(-draft.net_minor, sum(each["paid_minor"] for each in entries))
        spans = [(share * e["paid_minor"], *map(date.fromisoformat, e["days"])) for e in entries]
    return _by_month(spans, document.issued_on)


def _by_month(spans, issued_on):
    exact = Counter()
    for amount, first_day, last_day in spans:
        month = Period.of(max(first_day, issued_on))
        while month.first_day <= last_day:
            days = (min(last_day, month.last_day) - max(first_day, month.first_day)).days + 1
            exact[month.last_day] += amount * days / ((last_day - first_day).days + 1)
            month = month.next
    schedule, left = Counter(), Fraction(0)
    for end in sorted((end for end in exact if end > issued_on), reverse=True):
        schedule[end] = round_half_up(left + exact[end]) - round_half_up(left)
        left += exact[end]
    return schedule


def _to_match(was, items, parts, document):
    """Items of no amount, each with the net that makes a month earn just what it did in 0.2."""
    spans = [
        (Fraction(net_minor), item.first_day, item.last_day)
        for item, (net_minor, _) in zip(items, parts, strict=True)
        if item.cadence != "arrears"
    ]
    now = _by_month(spans, document.issued_on)
    odd = {end: was[end] - now[end] for end in sorted({*was, *now}) if was[end] != now[end]}
    if sum(odd.values()):  # The rest is earned at once, so that the items still add up.
        odd[Period.of(document.issued_on).previous.last_day] = -sum(odd.values())
    return {
        Item(
            kind="remainder",
            label="Rounding",
            cadence="month",
            currency=document.draft.currency,
            amount_minor=0,
            **dict.fromkeys(("first_day", "last_day", "term_end"), end),
            term_start=end.replace(day=1),
        ): net_minor
        for end, net_minor in odd.items()
    }
