"""A company that moves in with contracts under way. Its `first_period` is September 2024."""

import pytest


@pytest.fixture(autouse=True)
def september(seller):
    seller.first_period("09")


@pytest.mark.slow
def test_what_the_old_system_billed_is_never_billed_again_and_the_rest_is(seller):
    seller.subscribe("renews renews_unsure", "year", "2023-09-01")
    seller.subscribe("monthly monthly_unsure", "month", "03-01")
    seller.subscribe("renews", "year", "2023-09-01", billed_through="08-31")
    seller.subscribe("renewed", "year", "2023-09-01", billed_through="2025-08-31")
    seller.subscribe("monthly", "month", "03-01", billed_through="09-30")
    seller.subscribe("mid_month", "month", "03-15", billed_through="09-14")
    seller.subscribe("out_of_step", "year", "2023-09-20", billed_through="09-24")
    seller.subscribe("arrears", "starter", "03-01", billed_through="09-15")
    seller.subscribe("grew grew_late grows", "year", "02-01", seats=10)
    seller.subscribe("grew", "year", "06-01", seats=25)
    seller.subscribe("grows", "year", "09-01", seats=11)

    questions = seller.run_and_approve("09", "renews_unsure monthly_unsure")
    assert all("billed_through" in each for each in questions.values())
    seller.subscribe("grew_late", "year", "06-01", seats=25)
    seller.run("09")
    assert seller.costs() == {
        "renews": "438.00",
        "renews_unsure": "438.00",
        "renewed": "0.00",
        "monthly": "120.00",  # October.
        "monthly_unsure": "240.00",
        "mid_month": "184.00",  # 16 days of 30, and October.
        "out_of_step": "438.00",
        "arrears": "17.40",
        "grew": "0.00",
        "grew_late": "0.00",
        "grows": "183.10",  # 153 days of 366.
    }


@pytest.mark.slow
def test_less_for_days_billed_elsewhere_is_a_credit_note_that_waits(seller, office):
    """A year from April at 25% off drops two seats for its last 182 days: 273.00, and VAT."""
    office.configure(receipts={"attach_pdf": True})
    names = "drops rejected undone"
    seller.subscribe(names, "year", "04-01", seats=10)
    seller.discount(names, "25%", "04-01", last_day="2025-03-31")
    seller.subscribe("drops rejected", "year", "10-01", seats=8)
    wrong = seller.subscribe("undone", "year", "10-01", seats=8)

    questions = seller.run("09", names)
    assert "Year plan, 1 April 2024 to 31 March 2025 was billed before" in questions["drops"]
    assert {each["amount"] for each in seller.approvals()} == {"327.60"}
    seller.run("09", names)
    assert len(seller.approvals()) == 3 and not office.mailed("credit_note")

    seller.undo(wrong)
    seller.decide("approve", "drops")
    seller.decide("reject", "rejected")
    seller.run("10")
    assert seller.costs() == {"drops": "-327.60", "rejected": "0.00", "undone": "0.00"}
    (mail,) = office.sandbox.records().mails
    text = mail.message.get_body("plain").get_content()
    assert "your invoice for Year plan, 1 April 2024 to 31 March 2025" in text
    assert "OLD-" not in text

    (entry,) = office.cli("statement drops --json").json["entries"]
    assert (entry["document"], entry["amount"]) == ("UK-CN-000001", "-327.60")
    books = "SELECT debit, amount_minor FROM journal WHERE kind = 'credited' ORDER BY 1"
    assert office.sql(books) == [("revenue", 27300), ("tax:VAT", 5460)]
    office.cli("audit 2024-09")


@pytest.mark.slow
def test_both_systems_give_back_what_each_charged(seller, office):
    seller.subscribe("acme", "year", "04-01", seats=1, billed_through="2025-03-31")
    seller.subscribe("acme", "year", "09-01", seats=3)
    seller.run("09")
    assert seller.costs() == {"acme": "508.80"}  # Two seats for 212 days.

    seller.subscribe("acme", "year", "09-01", seats=3, end="12-31")
    seller.run_and_approve("10", "acme")
    assert seller.costs() == {"acme": "184.80"}  # Less three for 90.

    seller.subscribe("acme", "year", "09-01", seats=3, end="11-30")
    seller.run_and_approve("10", "acme")
    assert seller.costs() == {"acme": "73.20"}

    seller.subscribe("acme", "year", "09-01", seats=3, end="")
    seller.run("11")
    assert seller.costs() == {"acme": "508.80"}
    for month in ("09", "10", "11"):
        office.cli(f"audit 2024-{month}")


@pytest.mark.slow
def test_credit_for_an_old_term_comes_off_the_old_debt_first(seller, office):
    seller.subscribe("owes_much owes_little", "year", "04-01", end="12-31")
    (office.folder / "old.csv").write_text(
        "account,number,date,currency,owed\n"
        "owes_much,A-1,2024-04-01,GBP,438.00\nowes_little,A-2,2024-04-01,GBP,8.00\n"
    )
    old = office.cli("import balances old.csv --json").json["id"]
    questions = seller.run_and_approve("09-02", "owes_much owes_little")
    assert "A-1" in questions["owes_much"]

    def owed():
        debt = office.cli("debt --json").json
        return [e["total"] for e in debt["debts"]], [e["amount"] for e in debt["balances"]]

    assert owed() == (["330.00"], ["-100.00"])
    seller.undo(old)
    assert owed() == ([], ["-108.00", "-108.00"])


@pytest.mark.slow
def test_a_draft_that_billed_through_outdates_is_named(seller, office):
    seller.subscribe("acme", "year", "2023-09-01")
    seller.run("09-01", "acme")
    (office.folder / "paid.csv").write_text("account,billed_through\nacme,2025-08-31\n")
    assert "acme 2024-09-01" in office.cli("import subscriptions paid.csv").out
    office.cli("redraft acme 2024-09-01 --by lead")
    seller.run("09")
    assert seller.costs() == {"acme": "0.00"}


@pytest.mark.slow
def test_days_that_a_stale_export_leaves_before_the_first_month_wait(seller, office):
    seller.subscribe("stale unbilled rejected", "year", "2023-08-15", billed_through="08-14")
    seller.subscribe("monthly", "month", "03-01", billed_through="07-31")
    questions = seller.run("09", "stale unbilled rejected monthly")
    assert all("after its billed_through" in each for each in questions.values())

    seller.subscribe("stale", "year", "2023-08-15", billed_through="2025-08-14")
    office.cli("redraft stale 2024-09 --by lead")
    seller.decide("approve", "unbilled")
    seller.decide("reject", "rejected monthly")
    seller.run("09")
    assert seller.costs() == {
        "stale": "0.00",
        "unbilled": "438.00",
        "rejected": "0.00",
        "monthly": "240.00",  # September and October.
    }
