"""`debt`."""

from datetime import datetime
from zoneinfo import ZoneInfo

import psycopg

from tests.support.office import MONTH

DECLINED = "pm_card_chargeDeclined"


def test_debt_is_aged_from_the_invoice_date(office):
    ages = {"a": 30, "b": 31, "c": 90, "d": 91}
    office.add(*ages, payment_method=DECLINED)
    office.add("slow", payment_method="pm_bacsDebit_success")
    office.add("paid", "tiny", plan="metered")
    office.use("tiny", 1)
    office.run()
    office.cli(
        "credit paid --amount 5 --currency GBP --ticket C-1 --by finance-lead --reason sorry"
    )
    today = datetime.now(ZoneInfo("Europe/London")).date()
    with psycopg.connect(office.database_url) as connection:
        connection.execute("SET session_replication_role = replica")  # Invoices are permanent.
        for account, days in ages.items():
            connection.execute(
                "UPDATE documents SET issued_on = %s - %s WHERE cause = %s",
                (today, days, f"uk/{account}/{MONTH}/1"),
            )

    report = office.cli("debt --json").json

    assert {
        debt["account"]: [name for name, amount in debt.items() if amount == "37.20"]
        for debt in report["debts"]
    } == {
        "a": ["days_0_30", "total"],
        "b": ["days_31_60", "total"],
        "c": ["days_61_90", "total"],
        "d": ["days_over_90", "total"],
        "slow": ["processing", "total"],
    }
    assert [each["total"] for each in report["totals"]] == ["186.00"]
    assert {each["account"]: each["amount"] for each in report["balances"]} == {
        "paid": "-5.00",
        "tiny": "0.12",
    }
    assert "186.00" in office.cli("debt").out
