"""What once went wrong in silence, under default settings."""

import shutil
import signal
from datetime import UTC, datetime, timedelta

import pytest

from settlement.importing.files import RowsRejected
from tests.support.office import MONTH, account_row


@pytest.mark.slow
def test_a_figure_that_is_not_a_number_never_gets_the_default(office):
    office.add("acme")
    subscription = {"account": "acme", "plan": "basic", "start": "2026-02-01"}
    discount = {"account": "acme", "kind": "percent_off", "value": "5", "first_day": "2026-03-01"}
    charge = {"account": "acme", "date": "2026-03-01", "description": "Set-up", "amount": "5"}
    for kind, row, columns in (
        ("subscriptions", subscription, ("fee", "seats")),
        ("adjustments", discount | {"months": "2"}, ("value", "months")),
        ("charges", charge, ("amount", "quantity")),
        ("accounts", account_row("acme"), ("terms_days",)),
    ):
        for column in columns:
            for text in ("NaN", "nil", "inf"):
                with pytest.raises(RowsRejected, match=f"{column}.*{text}"):
                    office.load(kind, row | {column: text})


def test_a_lapsed_rate_is_named_and_holds_bills_with_or_without_tax(office):
    office.edit_config('[plans.double]\ncurrency = "GBP"', '[plans.double]\ncurrency = "EUR"')
    office.add("leeds", plan="double")
    office.add("berlin", plan="double", country="DE", business="yes")
    office.load("rates", {"currency": "EUR", "to": "GBP", "date": "2019-01-01", "rate": "0.9"})
    lapsed = "EUR to GBP from 2019-01-01 lapsed after 2019-02-15"
    assert lapsed in office.cli("init").out
    assert [lapsed in bill["reason"] for bill in office.run(expect=3).values()] == [True, True]
    assert not office.paid()

    recently = datetime.now(UTC).date() - timedelta(days=40)
    office.load("rates", {"currency": "GBP", "to": "EUR", "date": recently, "rate": "1.25"})
    office.run()
    assert office.sql("SELECT DISTINCT body #>> '{exchange,rate}' FROM documents") == [("0.8",)]
    assert "lapsed" not in office.cli("init").out


@pytest.mark.slow
@pytest.mark.parametrize("doing", ["query ~ '^COPY'", "state = 'idle in transaction'"])
def test_a_frozen_import_does_not_hold_up_the_next(office, doing):
    office.configure(worker={"lease_seconds": 2})
    office.add("acme")
    if "COPY" in doing:
        kind, head, row = (
            "usage",
            "account,meter,timestamp,quantity,id",
            "acme,calls,2026-03-10,1,",
        )
    else:
        kind, head, row = "charges", "account,date,amount,description", f"acme,{MONTH}-10,1,Item "
    rows = [f"{row}{n}" for n in range(200_000)]
    (office.folder / "large.csv").write_text("\n".join([head, *rows]))
    (office.folder / "small.csv").write_text("\n".join([head, rows[0]]))

    frozen = office.start(f"import {kind} large.csv")
    office.wait_until(
        f"""SELECT FROM pg_stat_activity JOIN pg_locks USING (pid)
            WHERE datname = current_database() AND locktype = 'advisory' AND {doing}"""
    )
    frozen.signal(signal.SIGSTOP)
    office.cli(f"import {kind} small.csv")
    frozen.signal(signal.SIGCONT)
    thawed = frozen.wait()
    assert (thawed.code, "Nothing is lost" in thawed.err) == (1, True), thawed.err
    assert office.sql(f"SELECT count(*) FROM {kind}") == [(1,)]


@pytest.mark.slow
def test_a_copied_workspace_that_its_original_has_overtaken_bills_nothing(office, tmp_path_factory):
    del office.env["SETTLEMENT_DATABASE_URL"]
    office.cli("init")
    office.add("acme", collection="invoice")
    original, copy = office.folder, tmp_path_factory.mktemp("copy")
    shutil.copytree(original, copy, dirs_exist_ok=True)
    office.run()
    office.folder = copy
    assert "old copy" in office.cli(f"run {MONTH}", expect=3).out
    assert office.mailed("invoice") == ["acme"]
