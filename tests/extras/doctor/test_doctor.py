"""`doctor`, `score-model`, `backup` and `restore`."""

import socket

import pytest

from settlement.config.timeouts import Timeouts
from settlement.database.local import discard
from settlement.extras.scoring.labelled import labelled_notes
from tests.money.helpers import open_accounts
from tests.support.office import INDIAN, account_row


def doctor(office, expect):
    result = office.cli("doctor --json", expect)
    assert result.json["ok"] == (expect == 0)
    return result.json["checks"]


def having(status, checks):
    return {each["name"]: each for each in checks if each["status"] == status}


def test_a_healthy_workspace_passes_and_nothing_is_made(office, sandbox):
    office.add("acme")

    checks = doctor(office, expect=0)

    assert list(having("ok", checks)) == [
        *("config", "database", "tls", "schema", "region", "accounts"),
        *("stripe", "mail", "model", "templates", "grace"),
    ]
    grace_seconds = Timeouts.of(office.workspace.settings).grace_seconds
    assert f"{grace_seconds:.0f} seconds" in checks[-1]["detail"]
    records = sandbox.records()
    assert not (records.intents or records.mails or records.model_calls)
    assert not office.sql("SELECT 1 FROM threads UNION SELECT 1 FROM rate_limits")


def test_every_failure_is_in_one_list(office, sandbox):
    office.add(*(f"a{n}" for n in range(8)), plan="double")
    office.add("india", **INDIAN)
    office.load("accounts", account_row("idle"))
    office.sql("UPDATE accounts SET state = NULL")
    office.edit_config("[plans.double]", "[plans.renamed]")
    office.edit_config('invoice_prefix = "IN"', 'invoice_prefix = "IN"\nstripe_key_env = "KEY_IN"')
    office.configure(model={"region": "virginia"})
    office.env["STRIPE_API_KEY"] = "sk_live_notToBePrinted"  # Its address is still the sandbox.
    (office.folder / "templates").mkdir()
    (office.folder / "templates/receipt.txt").write_text("{% if %}")
    sandbox.outage("smtp")

    checks = doctor(office, expect=1)

    assert set(having("fail", checks)) == {
        *("accounts", "sellers", "stripe", "mail", "model", "templates")
    }
    about = [(c["status"], c["accounts"][0]) for c in checks if c["name"] == "accounts"]
    assert about == [("fail", "a0"), ("fail", "india"), ("warn", "idle")]
    text = office.cli("doctor", expect=1).out
    assert "a4 and 3 more" in text
    assert "KEY_IN is not set" in text
    assert "notToBePrinted" not in text + str(checks)


def test_a_missing_exchange_rate_is_a_failure(office):
    office.edit_config('[plans.double]\ncurrency = "GBP"', '[plans.double]\ncurrency = "EUR"')
    office.add("leeds", plan="double")
    office.add("berlin", plan="double", country="DE", business="yes")
    failure = having("fail", doctor(office, expect=1))["accounts"]
    assert (failure["accounts"], "`EUR,GBP," in failure["detail"]) == (["leeds"], True)
    office.load(
        "rates",
        {
            "currency": "EUR",
            "to": "GBP",
            "date": "2020-01-01",
            "rate": "0.85",
            "until": "2099-12-31",
        },
    )
    doctor(office, expect=0)


def test_a_bad_database_or_config_hides_only_what_needs_it(office, empty_database_url):
    office.edit_config('region = "london"', 'region = "mumbai"')
    assert list(having("fail", doctor(office, expect=1))) == ["region"]

    office.env["SETTLEMENT_DATABASE_URL"] = empty_database_url
    assert list(having("fail", doctor(office, expect=1))) == ["schema"]

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        office.env["SETTLEMENT_DATABASE_URL"] = f"postgresql://me:hunter2@{address}/books"
        checks = doctor(office, expect=1)
    assert list(having("fail", checks)) == ["database"]
    assert {"stripe", "mail", "model"} < set(having("ok", checks))
    assert "hunter2" not in str(checks)

    office.edit_config("region =", "regoin =")
    assert "did you mean region?" in office.cli("doctor", expect=1).out


def test_each_accounts_payment_method_is_resolved(office, sandbox):
    indian_card = "pm_card_indiaRecurringMandateSetupAndRenewalsSuccess"
    office.edit_config('sac = "998315"', 'sac = "998315", lut = "AD290326000001X"')
    sandbox.set_customer("cus_checkout", methods=["pm_link"])
    sandbox.set_customer("cus_several", methods=["pm_one", "pm_two"])
    sandbox.set_customer("cus_export", name="No Address Ltd")
    sandbox.set_mandate("mandate_old", "pm_old")
    open_accounts(
        office,
        **dict.fromkeys(("checkout", "several", "nocard", "missing"), ""),
        detached="pm_missing",
        euros="pm_sepaDebit_success",
        expired="pm_card_chargeDeclinedExpiredCard",
        export={"seller": "india"},
        addressed={"seller": "india"},
        unmandated=INDIAN | {"payment_method": indian_card},
        stale=INDIAN | {"payment_method": indian_card, "mandate": "mandate_old"},
        terms={"collection": "invoice", "stripe_customer": "", "payment_method": ""},
    )
    sandbox.fault("method", "rate_limit")
    expected = {
        "several": ("fail", "several payment methods"),
        "missing": ("fail", "doesn't know"),
        "detached": ("fail", "isn't theirs"),
        "euros": ("fail", "sepa_debit, which can't be charged in GBP"),
        "export": ("fail", "name and address"),
        "nocard": ("warn", "No payment method"),
        "terms": ("warn", "no bank_details"),
        "expired": ("warn", "expired"),
        "unmandated": ("warn", "No mandate"),
        "stale": ("warn", "for another payment method"),
    }

    checks = doctor(office, expect=1)

    found = {account: check for check in checks for account in check["accounts"]}
    assert found.keys() == expected.keys()
    for account, (status, words) in expected.items():
        assert (found[account]["status"], words in found[account]["detail"]) == (status, True)
    assert "2 of 11" in having("ok", checks)["stripe"]["detail"]
    assert not sandbox.records().intents
    assert "Left out by --quick" in office.cli("doctor --quick").out


def test_permissions_senders_grants_and_the_models_name(office, sandbox):
    office.add("acme")
    office.env |= {"STRIPE_API_KEY": "rk_test_sandbox", "SETTLEMENT_MODEL": "scirpted"}
    sandbox.fault("refund", "forbid")
    office.edit_config("billing-in@example.com", "billing@unverified.example.com")
    office.sql("GRANT SELECT ON accounts TO PUBLIC")

    checks = office.cli("doctor --json --send-test me@example.com", expect=1).json["checks"]

    failed, warned = having("fail", checks), having("warn", checks)
    assert "may not write refunds." in failed["stripe"]["detail"]
    assert failed["mail"]["detail"].startswith("From billing@unverified.example.com")
    assert "it has scripted" in warned["model"]["detail"]
    (mail,) = sandbox.records().mails
    assert (mail.sender, mail.recipient) == ("billing@example.com", "me@example.com")

    office.sql(warned["schema"]["detail"].partition("psql: ")[2])
    assert "schema" not in having("warn", doctor(office, expect=0))


def test_scoring_asks_at_most_once_a_note_and_needs_no_database(office, sandbox):
    del office.env["SETTLEMENT_DATABASE_URL"]
    sandbox.script("notes", {"adjustments": [], "unclear": True})

    total = office.cli("score-model --json").json["total"]

    notes = labelled_notes()
    # Some notes are held before any request.
    assert total["notes"] == len(notes) > len(sandbox.records().model_calls) > len(notes) / 2
    assert total["right"] == sum(bool(note.hold) for note in notes)
    assert total["wrong"] == 0
    (office.folder / "ours.toml").write_text(
        '[[notes]]\ntext = "8.5% off"\nplan = "basic"\n'
        'expect = [{kind = "percent_off", value = 8.5}]'
    )
    shown = office.cli("score-model --notes ours.toml").out
    assert "Held: 8.5% off\n    Label: 8.5% off\n    Model: nothing. The model found" in shown
    del office.env["SETTLEMENT_MODEL"]
    assert "SETTLEMENT_MODEL" in office.cli("score-model", expect=1).err


@pytest.mark.slow
def test_backup_and_restore(office):
    for command in ("backup books.dump", "restore books.dump --yes"):
        assert "SETTLEMENT_DATABASE_URL is set" in office.cli(command, expect=1).err
    del office.env["SETTLEMENT_DATABASE_URL"]
    try:
        office.cli("init")
        office.cli("backup books.dump")
        office.load("accounts", account_row("later"))
        assert "--yes" in office.cli("restore books.dump", expect=1).err

        said = office.cli("restore books.dump --yes").out

        assert "settlement check" in said
        assert next(office.folder.glob(".settlement/replaced-*")).name in said
        assert "no account" in office.cli("hold later --by lead --reason gone", expect=1).err
    finally:
        discard(office.folder)
