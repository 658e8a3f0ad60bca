"""Plug-ins that come, go and fail."""

import pytest

from settlement.config import Workspace
from settlement.errors import SettlementError
from tests.customising import page
from tests.customising.page import plug_in
from tests.support.office import BASIC_MINOR, CONFIG, MONTH

SIGNED = "--by finance-lead --reason Checked"
HOOKS = "from settlement.plugins import hookimpl\n"
DIARY = f"""{HOOKS}
def note(job, *words):
    with (job.services.workspace.folder / "diary").open("a") as diary:
        print(*words, file=diary)

async def welcome(job):
    bill = await job.bill()
    if (job.services.workspace.folder / bill.account).exists():
        raise KeyError("sk_live_secret")
    note(job, bill.account, bill.period, bill.invoice, bill.currency, repr(bill.total),
         bill.lines[0].amount_minor)

async def farewell(job):
    note(job, "farewell", (await job.bill()).account)

@hookimpl
def steps_after_payment():
    return {{welcome: farewell}}
"""
ROW = {"id": "1", "account": "acme", "meter": "calls", "quantity": 5, "timestamp": "2026-03-05"}


def diary(office):
    path = office.folder / "diary"
    return path.read_text().splitlines() if path.exists() else []


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("def broken(:", "SyntaxError.*mine.py, line 1"),
        ("\nimport no_such_library", "line 2: No module named 'no_such_library'"),
        ("raise ValueError('sk_live_secret')", r"ValueError at mine.py, line 1\. "),
        ("raise SystemExit", "SystemExit"),
        ("def usage_rows(period): ...", "defines no hook"),
        (HOOKS + "@hookimpl\ndef usage_row(period): ...", "usage_row"),
        (HOOKS + "@hookimpl\ndef usage_rows(month): ...", "month"),
        (HOOKS + "@hookimpl\ndef pricing_models(): return [int]", "must subclass MeteredCharge"),
    ],
)
def test_a_plugin_that_cannot_load_is_named(tmp_path, source, said):
    (tmp_path / "settlement.toml").write_text('plugins = ["mine"]')
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(SettlementError, match=f"(?s)The plug-in 'mine' failed.*{said}"):
        Workspace.load(tmp_path, {})


def test_a_plugin_is_found_by_its_entry_point_or_said_to_be_absent(tmp_path, monkeypatch):
    (tmp_path / "settlement.toml").write_text(
        f'plugins = ["cap"]\n{CONFIG}{page.FILES["settlement.toml"]}'
    )
    with pytest.raises(SettlementError, match=r"There is no cap\.py"):
        Workspace.load(tmp_path, {})
    (tmp_path / "site/cap-1.dist-info").mkdir(parents=True)
    (tmp_path / "site/cap-1.dist-info/entry_points.txt").write_text("[settlement]\ncap = a_cap")
    (tmp_path / "site/a_cap.py").write_text(page.FILES["capped.py"])
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert Workspace.load(tmp_path, {}).settings.plans["capped"].charges[0].plugin == "cap"


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('cap = "50.00"', 'cap = "lots"', r"plans.capped.charges\[1\].cap: should be"),
        ("cap =", "cup =", r"charges\[1\].cup is not a setting"),
        ('model = "capped"', 'model = "caped"', "no model 'caped'; use .*volume, capped"),
    ],
)
def test_an_added_models_settings_are_checked(office, old, new, said):
    office.config += page.FILES["settlement.toml"].replace(old, new)
    plug_in(office, "capped")
    with pytest.raises(SettlementError, match=said):
        Workspace.load(office.folder, {})


@pytest.mark.slow
def test_a_step_that_raises_or_goes_missing_holds_only_the_bill_that_needs_it(office):
    plug_in(office, calendar=DIARY)  # The name of a module of Python's own.
    office.add("acme")
    office.add(
        "faulty", seller="india", country="IN", state="KA", plan="rupees", collection="invoice"
    )
    (office.folder / "faulty").touch()
    office.run()
    told = office.cli(f"record-payment faulty {MONTH} --reference 1", expect=3)
    assert "'calendar' failed in welcome, with KeyError at calendar.py, line" in " ".join(
        told.out.split()
    )
    assert "sk_live" not in told.out + told.err + str(office.everything())

    plug_in(office)
    assert "'welcome' of the plug-in 'calendar'" in office.run(expect=3)["faulty"]["reason"]
    assert office.mailed() == ["acme"]

    plug_in(office, calendar=DIARY)
    (office.folder / "faulty").unlink()
    assert office.run()["faulty"]["state"] == "paid"
    first, second = diary(office)
    assert first == f"acme {MONTH} UK-000001 GBP Decimal('37.20') 3100"
    assert second.startswith("faulty ")
    assert office.paid() == [("acme", BASIC_MINOR)]


@pytest.mark.slow
def test_parked_bills_survive_a_plugin_being_added_and_removed(office):
    office.configure(approval={"above": {"GBP": "50"}})
    office.add("early")
    office.add("with", "without", plan="double")
    office.run(expect=3)
    plug_in(office, mine=DIARY)
    office.cli(f"approve with {MONTH} --by lead")
    office.sql("UPDATE threads SET due_at = now(), finished_at = NULL WHERE id LIKE '%/early/%'")
    office.run(expect=3)
    plug_in(office)
    office.cli(f"approve without {MONTH} --by lead")
    assert {bill["state"] for bill in office.run().values()} == {"paid"}
    assert [line.split()[0] for line in diary(office)] == ["with"]

    office.cli(f"cancel without {MONTH} {SIGNED}")
    assert "'mine'" in office.cli(f"cancel with {MONTH} {SIGNED}", expect=3).out
    assert len(office.sandbox.records().refunds) == 1
    plug_in(office, mine=DIARY)
    office.kill_at("refund_rest", "after_reply")
    assert office.run()["with"]["state"] == "cancelled"
    assert diary(office)[1:] == ["farewell with"]
    assert len(office.sandbox.records().refunds) == 2


@pytest.mark.slow
def test_a_bill_outlives_its_pricing_model_unless_it_has_yet_to_be_priced(office):
    office.config += page.FILES["settlement.toml"]
    plug_in(office, "capped")
    office.add("done", "noted", plan="capped")
    for account in ("done", "noted"):
        office.use(account, 900)
    office.note("noted", "Nothing to change.")
    del office.env["SETTLEMENT_MODEL"]
    invoice = office.run(expect=3)["done"]["invoice"]
    office.cli(f"dismiss-note noted {MONTH} {SIGNED}")

    office.edit_config('model = "capped"', 'model = "per_unit"')
    office.edit_config(', cap = "50.00"', "")
    plug_in(office)
    assert "the plug-in 'capped', which is missing" in office.run(expect=3)["noted"]["reason"]
    assert "at most 50.00" in office.cli(f"show done {MONTH}").out
    office.cli(f"refund {invoice} --amount 5.00 --ticket T-1 --by support")

    plug_in(office, capped=page.FILES["capped.py"].replace("None, amount", "None, float(amount)"))
    assert "must be a Decimal" in office.run(expect=3)["noted"]["reason"]
    plug_in(office, "capped")
    office.run(expect=None)
    assert office.paid() == [("done", 6000), ("noted", 6000)]


@pytest.mark.slow
def test_bad_usage_or_a_bad_step_stops_the_run_before_anything_is_done(office):
    office.add("acme")
    rows = f"{HOOKS}@hookimpl\ndef usage_rows(period):\n    yield {ROW}\n    "
    before = office.everything()
    for source, said in (
        (rows + "1 / 0", "ZeroDivisionError at mine.py, line 5"),
        (rows + f"yield {ROW | {'id': ''}}", "Row 2 has no id"),
        (rows + f"yield {ROW | {'id': '2', 'qty': 1}}", "Row 2 has 'qty'"),
        (rows + f"yield {ROW | {'id': '2', 'account': 'nobody'}}", "nobody"),
        (
            DIARY.replace("async def farewell", "def farewell").replace(
                "(await job.bill())", "job"
            ),
            "async def",
        ),
    ):
        plug_in(office, mine=source)
        told = office.cli(f"run {MONTH}", expect=1).err
        assert "'mine'" in told and said in told
        after = office.everything()
        assert [after[name] for name in ("usage", "bills")] == [before["usage"], before["bills"]]
    assert "async def" in office.cli("doctor --quick", expect=1).out
    plug_in(office, mine=rows + f"yield {ROW}")
    office.run()
    office.run()
    assert office.paid() == [("acme", BASIC_MINOR + 60)]


def test_a_command_that_raises_or_takes_a_name_is_named_and_help_still_shows(office):
    source = f"{HOOKS}def NAME(): 1 / 0\n@hookimpl\ndef commands(): return [NAME]"
    plug_in(office, mine=source.replace("NAME", "count"))
    assert "'mine' failed in this command" in office.cli("count", expect=1).err
    plug_in(office, other=source.replace("NAME", "status"))
    shown = office.cli("--help")
    assert "second `status`" in shown.err and "Every month:" in shown.out
