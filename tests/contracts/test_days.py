"""A deal is invoiced on the day that it is signed, and a reduction can wait for the renewal."""

import asyncio

import pytest

from settlement.accounts import sources
from settlement.database.connect import open_database


def candidates(office, day):
    """The accounts that a run for that day would price."""

    async def find(workspace):
        async with open_database(workspace) as database, database.session() as sql:
            batches = sources.candidates(sql, workspace.settings, day)
            return [each.account async for batch in batches for each in batch]

    return asyncio.run(find(office.workspace))


@pytest.mark.slow
def test_a_days_bill_is_previewed_approved_refunded_cancelled_and_billed_again(seller, office):
    office.configure(approval={"above": {"GBP": "1000"}}, receipts={"attach_pdf": True})
    seller.subscribe("signed", "metered_year", "09-15", seats=3)
    seller.subscribe("later", "year", "09-16")
    seller.subscribe("arrears", "starter", "09-01")
    seller.load("charges", "arrears", date="09-10", description="Setup", amount="50.00")
    office.use("signed", 100, "2024-09-15T12:00:00Z")

    shown = office.cli("preview 2024-09-15 --json").json["bills"]
    assert {e["account"]: e["total"] for e in shown} == {"arrears": "60.00", "signed": "1314.00"}
    seller.run("09-15", "signed")
    assert "settlement approve signed 2024-09-15" in office.cli("check", expect=3).out
    seller.decide("approve", "signed")
    seller.run("09-15")
    assert office.paid() == [("arrears", 6000), ("signed", 131400)]
    mail = next(e for e in office.sandbox.records().mails if e.recipient.startswith("signed"))
    assert "15 September 2024 to 14 September 2025" in mail.message.get_body("plain").get_content()
    assert "1,314.00" in office.cli("show signed 2024-09-15").out

    office.cli("refund UK-000002 --amount 14.00 --ticket T-1 --by support")
    office.cli("cancel signed 2024-09-15 --by lead --reason Wrong")
    seller.run("09-16")
    assert seller.costs() == {"arrears": "60.00", "later": "438.00", "signed": "0.00"}
    office.cli("rebill signed 2024-09-15 --by lead")
    seller.run_and_approve("09-15", "signed")

    seller.run("09")
    assert seller.costs() == {"arrears": "94.80", "later": "438.00", "signed": "1326.00"}
    for period in ("2024-09-15", "2024-09"):
        office.cli(f"audit {period}")


@pytest.mark.slow
def test_a_day_that_is_killed_as_it_charges_is_finished_by_its_month(seller, office):
    seller.subscribe("signed", "year", "09-15")
    office.kill_at("confirm", "after_reply", "run 2024-09-15")
    office.sandbox.expire_keys()
    seller.run("09")
    assert (office.paid(), office.mailed()) == ([("signed", 43800)], ["signed"])
    assert seller.documents("signed") == [("invoice", "438.00")]


@pytest.mark.slow
def test_a_held_day_is_tried_again_and_later_days_open_no_more(seller, office):
    seller.subscribe("abroad", "year", "09-15")
    office.load("accounts", {"account": "abroad", "country": "FR"})
    for day in (15, 16, 17):
        office.cli(f"run 2024-09-{day}", expect=3)
    assert [e["period"] for e in office.cli("check --json", 3).json["waiting"]] == ["2024-09-15"]
    assert "2024-09-15" in office.cli("approve abroad 2024-09 --by lead", expect=1).err

    office.load("accounts", {"account": "abroad", "business": "yes"})
    seller.run("09-18")
    assert office.paid() == [("abroad", 36500)]


@pytest.mark.slow
def test_a_day_that_waits_for_approval_holds_up_no_other(seller, office):
    office.configure(approval={"above": {"GBP": "1000"}})
    seller.subscribe("acme", "year", "09-15", seats=3)
    seller.subscribe("acme", "dear", "09-16", subscription="support")
    seller.run("09-15", "acme")
    seller.run("09-16", "acme")
    assert office.paid() == [("acme", 87600)]
    office.cli("redraft acme 2024-09-15 --by lead")
    seller.run_and_approve("09", "acme")
    assert seller.costs() == {"acme": "2190.00"}


@pytest.mark.slow
def test_a_day_with_nothing_due_prices_nobody(seller, office):
    seller.first_period("09")
    seller.subscribe("year left grew_and_left moved_down", "year", "09-01", end="")
    seller.subscribe("left grew_and_left", "year", "09-01", end="09-03")
    seller.subscribe("grew_and_left", "year", "09-02", seats=2)
    seller.subscribe("moved_down", "starter", "09-03")
    seller.subscribe("moved_in", "year", "02-01")
    seller.subscribe("long_gone", "year", "2022-02-01", end="2023-01-31")
    seller.subscribe("month", "month", "09-01")
    seller.subscribe("free", "year", "09-01", fee="0")
    seller.subscribe("trial trial_grew", "year", "09-01", trial_end="12-31")
    seller.subscribe("trial_grew", "year", "09-02", seats=2)
    seller.subscribe("bound", "committed", "09-01", end="09-03")
    seller.subscribe("arrears", "starter", "09-01")
    seller.load("charges", "arrears", date="09-02", description="Setup", amount="50.00")
    seller.load("charges", "year", date="09-02", description="Gift", amount="0.00")
    seller.run("09-05")
    seller.run("09-06")
    assert candidates(office, "2024-09-07") == []
    assert candidates(office, "2024-10-01") == ["month"]


@pytest.mark.slow
def test_more_seats_are_billed_now_and_fewer_wait_for_the_renewal(seller, office):
    seller.subscribe("shrinks grows leaves", "committed", seats=10)
    seller.run("08")
    seller.subscribe("shrinks", "committed", "10-01", seats=6)
    seller.subscribe("shrinks", "committed", "12-01", seats=8)
    seller.subscribe("grows", "committed", "10-01", seats=12)
    seller.subscribe("leaves", "committed", seats=10, end="10-31")
    seller.run("10-01")
    seller.run("12")
    assert seller.costs() == {"shrinks": "4380.00", "grows": "5109.60", "leaves": "4380.00"}

    found = office.cli("mrr 2024-12 --json").json
    assert (found["months"][0]["closing"], found["months"][0]["coming"]) == ("973.34", "608.33")
    assert [
        (e["account"], e["day"], e["paid_seats"], e["coming_seats"], e["coming"])
        for e in found["waiting"]
    ] == [("leaves", "2025-08-01", 10, 0, "0.00"), ("shrinks", "2025-08-01", 10, 8, "243.33")]

    seller.run("2025-08-01")
    assert seller.costs() == {"shrinks": "7884.00", "grows": "10365.60", "leaves": "4380.00"}
    assert "Coming" not in office.cli("mrr 2025-08").out
