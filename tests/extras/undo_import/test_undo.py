"""Rows. What becomes of bills is in test_undone_imports.py."""

import pytest

from settlement.errors import SettlementError
from settlement.extras.undo_import.undo_import import undo_import
from settlement.gate import Signature

USAGE = "id,account,meter,quantity,timestamp\n"
# For each kind: its headings, a right file, and a wrong one that replaces it.
FILES = {
    "accounts": (
        "account,name,email,address,country,stripe_customer,cc\n",
        "acme,Acme plc,a@example.com,1 Road,GB,cus_acme,b@example.com",
        "acme,Wrong,w@example.com,2 Road,DE,cus_w,\nnew,New,n@example.com,3 Road,GB,cus_n,",
    ),
    "subscriptions": (
        "account,plan,start,fee\n",
        "acme,small,2026-01-01,9.50\nacme,large,2026-03-01,",
        "acme,large,2026-01-01,\nmysore,small,2026-01-01,",
    ),
    "usage": (
        USAGE,
        "e1,acme,calls,0.1,2026-01-05\n,acme,calls,2,2026-01-06\n,acme,calls,2,2026-01-06",
        "e1,acme,calls,9,2026-01-06",
    ),
    "adjustments": (
        "account,kind,value,first_day,last_day\n",
        "acme,percent_off,5,2026-01-01,9999-12-31",
        "acme,percent_off,50,2026-01-01,2026-02-28",
    ),
    "notes": ("account,period,note\n", "acme,2026-01,Right", "acme,2026-01,Wrong"),
    "rates": ("currency,to,date,rate\n", "EUR,GBP,2026-01-01,0.85", "EUR,GBP,2026-01-01,1.18"),
    "charges": (
        "account,date,description,amount,id\n",
        "acme,2026-01-05,Set-up,500,C1",
        "acme,2026-01-05,Set-up,5000,C1\nacme,2026-01-06,Extra,1,C2",
    ),
}


async def undo(desk, report, dry_run=False):
    sam = Signature("Sam")
    return await undo_import(desk.database, desk.settings, report.id, sam, dry_run=dry_run)


async def test_every_kind_of_file_is_taken_back_with_what_it_replaced(desk):
    for kind, (headings, right, wrong) in FILES.items():
        rows = f"SELECT t::text FROM {kind} t ORDER BY 1"
        at_first = await desk.select(rows)
        first = await desk.load(kind, headings + right)
        before = await desk.select(rows)
        second = await desk.load(kind, headings + wrong, overlap="replace")
        after = await desk.select(rows)
        with pytest.raises(SettlementError, match=f"Undo these first, in this order: {second.id} "):
            await undo(desk, first)
        await undo(desk, second, dry_run=True)
        assert await desk.select(rows) == after != before, kind
        await undo(desk, second)
        assert await desk.select(rows) == before, kind
        with pytest.raises(SettlementError, match="already taken back by Sam"):
            await undo(desk, second)
        await undo(desk, first)
        assert await desk.select(rows) == at_first, kind
        assert (await desk.load(kind, headings + right)).duplicate == 0, kind


async def test_a_later_file_that_depends_on_it_is_named(desk):
    headings, _, wrong = FILES["accounts"]
    accounts = await desk.load("accounts", headings + wrong)
    used = await desk.load("usage", USAGE + "e1,new,calls,1,2026-01-05")
    with pytest.raises(SettlementError, match=f"in this order: {used.id} "):
        await undo(desk, accounts)

    overlapping = await desk.load(
        "usage", USAGE + "e1,new,calls,1,2026-01-05\ne2,new,calls,1,2026-01-06"
    )
    ((advice, files),) = (await undo(desk, used)).notices.items()
    assert "import those files again" in advice
    assert files == [f"{overlapping.id} ({overlapping.file})"]


async def test_rows_that_were_imported_again_since_do_not_come_back_twice(desk):
    right = USAGE + ",acme,calls,2,2026-01-06"
    await desk.load("usage", right)
    wrong = await desk.load("usage", USAGE + ",acme,calls,7,2026-01-06", overlap="replace")
    again = await desk.load("usage", right, overlap="add")
    with pytest.raises(SettlementError, match=f"in this order: {again.id} "):
        await undo(desk, wrong)
