"""`budgets`."""

from tests.support.office import BASIC_MINOR, INDIAN, MONTH

DECLINED = "pm_card_chargeDeclined"


def follow_the_advice(office):
    """Run the command that the run printed for its one held bill."""
    (need,) = office.cli(f"run {MONTH} --json", expect=3).json["waiting"]
    office.cli(need["commands"][0].removeprefix("settlement ").replace("NAME", "finance-lead"))
    return need["commands"][0]


def test_a_months_ceiling_is_shown_and_reset_in_one_currency(office):
    office.configure(budgets={"charged_per_month": {"GBP": "50"}})
    office.add("a", "b")
    office.add("india", **INDIAN)
    office.run(expect=3)
    assert office.cli(f"budgets {MONTH} --json").json["month"][1:] == [
        {
            "name": "charged_per_month",
            "currency": currency,
            "spent": spent,
            "cap": cap,
            "held": held,
        }
        for currency, spent, cap, held in (
            ("GBP", "37.20", "50.00", 1),
            ("INR", "1180.00", None, 0),
        )
    ]
    office.cli(f"budgets {MONTH} --reset-month charged_per_month", expect=2)

    assert "--reset-month charged_per_month --currency GBP" in follow_the_advice(office)

    assert office.sql("SELECT spent FROM budgets ORDER BY scope") == [(0,), (118000,)]
    assert len(office.sql("SELECT 1 FROM threads WHERE due_at IS NOT NULL")) == 1
    office.run()
    assert [account for account, _ in office.paid()] == ["a", "b", "india"]


def test_a_months_model_calls_are_reset(office, sandbox):
    office.configure(budgets={"model_calls_per_month": 1})
    office.add("a", "b")
    office.load("notes", *({"account": a, "period": MONTH, "note": "Said hello."} for a in "ab"))
    office.configure(approval={"review_all_notes": False})
    sandbox.script("Said hello", {"adjustments": [], "unclear": False})

    assert "--reset-month model_calls_per_month" in follow_the_advice(office)

    office.run()
    assert len(office.paid()) == len(sandbox.records().model_calls) == 2


def test_a_threads_budgets_are_shown_and_reset_on_record(office):
    office.configure(budgets={"steps_per_thread": 3})
    office.add("acme")
    office.run(expect=3)
    (risk,) = office.cli(f"budgets {MONTH} --json").json["at_risk"]
    assert (risk["account"], risk["name"], risk["spent"]) == ("acme", "steps_per_thread", 3)
    assert "--reset ACCOUNT" in office.cli(f"budgets {MONTH}").out
    assert "no bill" in office.cli(f"budgets {MONTH} --reset nobody --by lead", expect=1).err

    assert "--reset acme" in follow_the_advice(office)

    assert office.run()["acme"]["receipt"] == "sent"
    assert office.paid() == [("acme", BASIC_MINOR)]
    logged = office.sql("SELECT person FROM thread_log WHERE event = 'budget_reset'")
    assert logged == [("finance-lead",)]
