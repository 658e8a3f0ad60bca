"""The columns of each kind of file, and which of a file's headings means which."""

import re
from collections.abc import Sequence
from itertools import chain

from settlement import plugins
from settlement.errors import SettlementError
from settlement.importing import kinds
from settlement.importing.cells import clean, key
from settlement.importing.layout import Layout, Place
from settlement.importing.numbers import currencies_of
from settlement.importing.options import Kind, Options
from settlement.importing.systems import SYSTEMS, System
from settlement.importing.unused import risk_of

MOST_COLUMNS = 1000
REJECTS_HEADINGS = ("rejected_line", "rejected_column", "rejected_reason")

_ACCOUNT = "account_id customer_id customer"

# Each column, with the other names that it goes by. A star marks one that a file may lack.
_COLUMNS: dict[Kind, dict[str, str]] = {
    "accounts": {
        "account": "account_id id",
        "name": "account_name customer_name company company_name",
        "email": "email_address billing_email",
        "address": "billing_address",
        "country": "country_code",
        "seller": "",
        "*stripe_customer": "stripe_customer_id",
        "*payment_method": "payment_method_id",
        "*mandate": "mandate_id",
        "*state": "state_code",
        "*tax_id": "tax_number vat_number vat_no vat_id vat_reg_no gstin gst_number gst_no",
        "*timezone": "tz",
        "*collection": "collection_method",
        "*terms_days": "terms payment_terms days_until_due",
        "*po_number": "po purchase_order purchase_order_number",
        "*cc": "cc_email cc_emails",
        "*business": "is_business",
        "*sez": "is_sez",
    },
    "subscriptions": {
        "account": _ACCOUNT,
        "plan": "plan_name plan_id plan_code",
        "start": "start_date starts first_day from",
        "*end": "end_date ends last_day to until",
        "*seats": "seat seat_count licences licenses quantity",
        "*subscription": "",
        "*fee": "",
        "*trial_end": "trial_ends trial_end_date",
        "*billed_through": "paid_through paid_to billed_to billed_until invoiced_through",
        "*status": "",
        "*interval": "frequency billing_interval billing_frequency billing_cycle",
        "*currency": "",
    },
    "usage": {
        "account": _ACCOUNT,
        "meter": "meter_name metric event_name",
        "quantity": "qty value units",
        "timestamp": "time date datetime day",
        "*id": "event_id usage_id identifier",
        "*subscription": "",
        "*source": "",
        "*properties": "",
        "*timezone": "tz",
        "*unit": "uom unit_of_measure",
    },
    "adjustments": {
        "account": _ACCOUNT,
        "kind": "type",
        "*value": "amount",
        "first_day": "start start_date from",
        "*last_day": "end end_date to until",
        "*months": "duration_in_months",
        "*reason": "description",
    },
    "notes": {"account": _ACCOUNT, "period": "month", "note": "notes text comment"},
    "charges": {
        "account": _ACCOUNT,
        "date": "day",
        "description": "item",
        "amount": "unit_amount unit_price price",
        "*quantity": "qty",
        "*currency": "",
        "*id": "charge_id",
    },
    "rates": {
        "currency": "from from_currency",
        "*to": "to_currency",
        "date": "day start_date",
        "rate": "exchange_rate",
        "*until": "valid_until end_date",
    },
}

_UPDATABLE: dict[Kind, set[str]] = {
    "accounts": {"name", "email", "address", "country", "seller"},
    "subscriptions": {"plan", "start"},
}
"""A file that only updates stored rows may lack these too."""

_STANDS_IN_FOR = {
    "properties": "quantity",
    "paid_in": "amount",
    "invoice": "reference",
    "credit": "owed",
}

_ASIDE = re.compile(r"\((.*)\)|\[(.*)\]|[ _-](utc|gmt)$", re.IGNORECASE)
_ZONE = re.compile(r"(?i:utc|gmt).*|Z|[A-Z]{1,3}[SDE]T|[A-Z][a-z]+/[A-Z][\w/-]+|[-+]\d\d:?\d\d")
# `Fee (cents)` and `Units (000s)` are not the fee and the units.
_RESCALED = re.compile(
    r"\b(cents?|pence|p|paise|minor|k|m|'?000s?|thousands?|lakhs?|millions?|metadata"
    r"|annual\w*|year\w*|quarter\w*|total|inc\w*|gross)\b(?![/-])(?<![/-].)",
    re.IGNORECASE,
)


class Columns:
    def __init__(self, kind: Kind, options: Options) -> None:
        self.kind = kind
        self._added = kinds.find(kind)
        self._systems: list[System] = [*chain(*plugins.installed().hook.file_systems()), *SYSTEMS]
        columns = self._added.columns if self._added else _COLUMNS[kind]
        self._aliases = {name.lstrip("*"): also.split() for name, also in columns.items()}
        self._mapped = {self._known(name, "--map"): to for name, to in options.columns.items()}
        self._ignored = {key(heading) for heading in (*options.ignore, *REJECTS_HEADINGS)}
        self.defaults = {
            self._known(name, "--default"): clean(value) for name, value in options.defaults.items()
        }
        self.required = [name for name in columns if name[0] != "*" and name not in self.defaults]

    def layout(self, headings: Sequence[str]) -> Layout:
        layout = Layout([" ".join(clean(heading).split()) for heading in headings[:MOST_COLUMNS]])
        exact = ["" if key(each) in self._ignored else key(each) for each in layout.headings]
        # `Email *` and `Start (dd/mm/yyyy)` are still those columns, unless a plain one exists.
        loose = [
            "" if not name or _RESCALED.search(_aside(each)) else key(_ASIDE.sub("", each))
            for name, each in zip(exact, layout.headings, strict=True)
        ]
        for column, wanted in self._mapped.items():
            if places := _mapped_places(wanted, layout.headings):
                layout.places[column] = places
            else:
                layout.missing.append(wanted)
        system = self._place_system(layout, exact)
        # In a file of someone's own making, `source` is no part of an event's identity.
        names = {
            column: [column, *aliases]
            for column, aliases in self._aliases.items()
            if column not in (*self._mapped, "source")
        }
        if self._added:
            self._added.place(layout, names, loose)
        for keys, most in ((exact, 1), (exact, None), (loose, None)):
            for column in names:
                _place(layout, column, names[column][:most], keys)
        found = {*layout.places, *self._mapped}
        found |= {_STANDS_IN_FOR.get(column, "") for column in found}
        layout.missing += [column for column in self.required if column not in found]
        _read_asides(layout)
        self._weigh_the_rest(layout, exact, system)
        return layout

    def check(self, layout: Layout, place: str) -> None:
        """Refuse headings that leave a column missing or in doubt."""
        if len(layout.headings) == MOST_COLUMNS:
            raise SettlementError(
                f"{place} has {MOST_COLUMNS:,} columns or more. Keep the ones that are needed."
            )
        is_update = len(layout.places) + len(self.defaults) > 1
        spared = _UPDATABLE.get(self.kind, set()) if is_update else set()
        if missing := [name for name in layout.missing if name not in spared]:
            headings = ", ".join(filter(None, layout.headings))[:300] or "none"
            example = next((name for name in missing if name in self._aliases), "account")
            raise SettlementError(
                f"{place} has no column for {', '.join(missing)}. Its headings are: "
                f"{headings}. A file of {self.kind} needs {', '.join(self.required)}. Correct the "
                f"headings, or say which is which, like --map '{example}=Your heading'."
            )
        for column, headings_found in layout.rivals.items():
            raise SettlementError(
                f"{place} has more than one column that could be {column}: "
                f"{', '.join(headings_found)}. Rename one, or choose with "
                f"--map '{column}={headings_found[0]}'."
            )

    def _place_system(self, layout: Layout, keys: list[str]) -> System | None:
        for system in self._systems:
            if system.kind == self.kind and all(key(sign) in keys for sign in system.signs.split()):
                layout.from_a_system, layout.reader = True, system.reader
                for column, wanted in system.columns.items():
                    found = [
                        [place for part in choice.split("+") if (place := _find(part, keys))]
                        for choice in wanted.split("|")
                    ]
                    if column not in self._mapped and any(found):
                        layout.places[column], *others = filter(None, found)
                        layout.fallbacks |= {column: others} if others else {}
                return system
        return None

    def _weigh_the_rest(self, layout: Layout, keys: list[str], system: System | None) -> None:
        sources = chain(layout.places.values(), *layout.fallbacks.values())
        used = {place.index for places in sources for place in places}
        harmless = {key(heading) for heading in system.harmless.split()} if system else set()
        for index, heading in enumerate(layout.headings):
            if keys[index] and index not in used:
                layout.unused.append(heading)
                if keys[index] not in harmless and (risk := risk_of(self.kind, heading)):
                    layout.risks[index] = risk

    def _known(self, name: str, flag: str) -> str:
        for column in self._aliases:
            if key(column) == key(name):
                return column
        raise SettlementError(
            f"{flag}: {name!r} is not a column of {self.kind}. Put one of these before the "
            f"equals sign: {', '.join(self._aliases)}."
        )


def _aside(heading: str) -> str:
    """`UTC` for `Time (UTC)` or `time_utc`."""
    found = _ASIDE.search(heading)
    return "".join(filter(None, found.groups())).strip().removeprefix("in ") if found else ""


def _read_asides(layout: Layout) -> None:
    for column, places in layout.places.items():
        for aside in (_aside(layout.headings[place.index]) for place in places):
            if _ZONE.fullmatch(aside):
                layout.zones[column] = aside
            elif aside and currencies_of(aside):
                layout.currencies[column] = aside


def _place(layout: Layout, column: str, names: list[str], keys: list[str]) -> None:
    if column in layout.places:
        return
    wanted = {key(name) for name in names}
    if wanted.isdisjoint(keys):
        return
    taken = {p.index for places in layout.places.values() for p in places if not p.path}
    found = [index for index, name in enumerate(keys) if name in wanted and index not in taken]
    if found:
        layout.places[column] = [Place(found[0])]
    if len(found) > 1:
        layout.rivals[column] = [layout.headings[index] for index in found]


def _mapped_places(wanted: str, headings: Sequence[str]) -> list[Place]:
    """`Street+Town` takes two columns, and `properties.gb` looks inside one."""
    if wanted in headings:
        return [Place(headings.index(wanted))]
    keys = [key(heading) for heading in headings]
    places = [_find(part, keys) for part in wanted.split("+")]
    return list(filter(None, places)) if all(places) else []


def _find(name: str, keys: list[str]) -> Place | None:
    outer, *path = name.strip().split(".")
    if key(name) and key(name) in keys:
        return Place(keys.index(key(name)))
    return Place(keys.index(key(outer)), tuple(path)) if key(outer) and key(outer) in keys else None
