"""Save contracts in mid-life as this release stores them, for every later version to open.

Like `pin_release.py`, it is run once for each release, on an empty database:

uv run python -m scripts.pin_contracts NAME postgresql://…
"""

import gzip
import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from providers.sandbox import Sandbox
from scripts import pin_release
from tests.releases.saved import APRIL, MARCH, RELEASES, Desk, account, usage

CONFIG = (
    f'first_period = "{MARCH}"\n'
    + pin_release.CONFIG.replace('"100.00" }', '"1000.00" }').replace('"20.00" }', '"200.00" }')
    + """
[plans.year]
currency = "GBP"
billed = "advance"
interval = "year"
fee = "365.00"
charges = [{ meter = "calls", model = "per_unit", unit_price = "0.10" }]

[plans.month]
currency = "GBP"
billed = "advance"
fee = "100.00"

[plans.inclusive]
currency = "GBP"
billed = "advance"
interval = "year"
fee = "99.99"
includes_tax = true
"""
)
SIGNED = pin_release.SIGNED
YEARS = (
    *("plain", "discounted", "fixed_off", "coupon", "grew", "shrank", "waiting_more"),
    *("waiting_less", "waiting_ticket", "rejected_ticket", "cancelled", "rebilled", "refunded"),
    *("late_discount", "parked", "waived"),
)


def row(name: str, plan: str = "year", start: str = f"{MARCH}-01", **columns: object) -> dict:
    blank = {"end": "", "seats": 1, "trial_end": ""}
    return {"account": name, "plan": plan, "start": start} | blank | columns


def off(name: str, kind: str, value: object, first_day: str, **until: object) -> dict:
    given = {"account": name, "kind": kind, "value": value, "first_day": first_day}
    return given | {"last_day": "", "months": ""} | until


def bill(desk: Desk) -> None:
    rows = [
        *(row(name) for name in YEARS if name != "shrank"),
        row("shrank", seats=2),
        row("inclusive", "inclusive"),
        row("trial", trial_end=f"{MARCH}-20"),
        row("monthly_coupon", "month"),
        row("monthly_since_before", "month", "2026-01-01"),
        row("year_from_before", start="2026-01-01"),
        row("year_from_before", start="2026-02-01", seats=2),
        *(row(name, "basic") for name in ("back_dated", "late_usage", "charged")),
    ]
    desk.cli("init")
    desk.load("accounts", [account(name) for name in dict.fromkeys(r["account"] for r in rows)])
    desk.load("subscriptions", rows)
    desk.load(
        "adjustments",
        [
            off("discounted", "percent_off", 10, f"{MARCH}-01", last_day=f"{MARCH}-31"),
            off("fixed_off", "amount_off", 50, f"{MARCH}-01", last_day="2027-02-28"),
            off("coupon", "percent_off", 20, f"{MARCH}-01", months=1),
            off("monthly_coupon", "percent_off", 20, f"{MARCH}-01", months=3),
            off("waived", "waive_days", "", f"{APRIL}-03", last_day=f"{APRIL}-05"),
        ],
    )
    desk.load("usage", [usage(name, 123, MARCH) for name in ("discounted", "fixed_off")])
    charge = {"account": "charged", "date": f"{MARCH}-05", "description": "Set-up", "amount": 40}
    desk.load("charges", [charge])
    desk.cli(f"run {MARCH}")

    invoices = {
        b["account"]: b["invoice"] for b in desk.cli(f"status {MARCH} --json").json["bills"]
    }
    desk.cli(f"refund {invoices['refunded']} --amount 50 --ticket by_hand --by support")
    for name in ("cancelled", "rebilled"):
        desk.cli(f"cancel {name} {MARCH} {SIGNED}")
    desk.cli(f"rebill rebilled {MARCH} {SIGNED}")
    desk.load(
        "subscriptions",
        [
            row("grew", start=f"{APRIL}-16", seats=2),
            row("shrank", start="2026-12-01", seats=1),
            row("parked", start=f"{APRIL}-01", seats=5),
            *(row(name, end=f"{APRIL}-30") for name in ("waiting_ticket", "rejected_ticket")),
        ],
    )
    desk.load("usage", [usage("late_usage", 10, MARCH)])
    desk.cli(f"run {APRIL}", expect=3)
    desk.cli(f"reject --ticket {invoices['rejected_ticket']}-fees-1 {SIGNED}")

    # None of these has reached a run.
    changes = [
        row("waiting_more", start="2026-05-01", seats=2),
        row("waiting_less", end="2026-11-30"),
        row("back_dated", "basic", f"{APRIL}-16", seats=3),
    ]
    desk.load("subscriptions", changes)
    late = off("late_discount", "percent_off", 10, f"{MARCH}-01", last_day="2027-02-28")
    desk.load("adjustments", [late])
    desk.load("usage", [usage("late_usage", 30, APRIL)])


def main(name: str, url: str) -> None:
    with TemporaryDirectory() as scratch, Sandbox.start(Path(scratch) / "sandbox") as sandbox:
        desk = Desk(Path(scratch), url, sandbox)
        (desk.folder / "settlement.toml").write_text(CONFIG)
        bill(desk)
        books = desk.cli("journal --to 2028-01-01").out
        journal = (sandbox.directory / "journal.jsonl").read_text()
        files = {
            "database.sql": pin_release.dump(url),
            "journal.jsonl": journal.replace(f"{sandbox.directory}/", ""),
            "recorded.json": json.dumps({"saved_at": time.time(), "books": books}),
        }
    (RELEASES / name).mkdir(exist_ok=True)
    (RELEASES / name / "settlement.toml").write_text(CONFIG)
    for file, text in files.items():
        (RELEASES / name / f"{file}.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
