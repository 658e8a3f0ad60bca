"""A little of the published matrix, so that its programs keep working."""

import pytest

from scripts.matrix.rows import ROWS, run

pytestmark = pytest.mark.slow


def test_stock_langgraph_repeats_a_charge_once_its_key_is_forgotten(empty_database_url, tmp_path):
    report = run(ROWS["graph/sync/keys"], empty_database_url, tmp_path, ["1:reply_held"])
    assert [trial.verdict for trial in report.trials] == ["once", "repeated"]


def test_settlement_run_repeats_nothing(empty_database_url, tmp_path):
    trials = ["*:reply_held:forgotten"]
    report = run(ROWS["settlement/run/ledger"], empty_database_url, tmp_path, trials)
    assert [(trial.effect, trial.verdict) for trial in report.trials] == [
        ("POST /v1/payment_intents", "once"),
        ("POST /v1/payment_intents/{id}/confirm", "once"),
        ("SMTP mail", "reported"),
    ]
