"""`import accounts --from-stripe`."""

from tests.support.office import BASIC_MINOR

LINE = "import accounts --from-stripe"


def customer(sandbox, account, **details):
    usual = {
        "name": f'Café "{account}", Ltd',
        "email": f"{account}@example.com",
        "address": {"line1": "2 Test Street", "city": "Leeds", "country": "GB"},
        "metadata": {"ours": account},
    }
    sandbox.set_customer(f"cus_{account}", methods=["pm_link"], **usual | details)


def test_every_page_is_imported_and_can_be_billed(office, sandbox):
    assert "no customers" in office.cli(LINE, expect=1).err
    office.add("known", po_number="PO-7")
    customer(sandbox, "known", email="new@example.com", address=None)
    customer(sandbox, "acme", tax_id="GB999999973")
    customer(sandbox, "bare", address=None)
    for n in range(100):
        customer(sandbox, f"a{n}")

    assert "stripe-customers.rejects.csv" in office.cli(LINE, expect=1).err
    assert "cus_bare" in (office.folder / "stripe-customers.rejects.csv").read_text("utf-8-sig")
    report = office.cli(f"{LINE} --skip-invalid --json").json
    assert (report["new"], report["updated"], report["rejected"]) == (101, 1, 1)
    assert office.cli(f"{LINE} --skip-invalid --json").json["duplicate"] == 102

    query = "SELECT email, address, tax_id, po_number FROM accounts WHERE id = %s"
    assert office.sql(query, "known") == [
        ("new@example.com", "2 Test Street, Leeds LS2 2BB", None, "PO-7")
    ]
    assert office.sql(query, "cus_acme") == [
        ("acme@example.com", "2 Test Street, Leeds", "GB999999973", None)
    ]
    office.load("subscriptions", {"account": "cus_acme", "plan": "basic", "start": "2026-01-01"})
    office.run()
    assert office.paid() == [("acme", BASIC_MINOR), ("known", BASIC_MINOR)]


def test_metadata_can_name_the_account_and_a_key_its_seller(office, sandbox):
    office.edit_config('invoice_prefix = "UK"', 'invoice_prefix = "UK"\nstripe_key_env = "UNSET"')
    customer(sandbox, "acme")
    office.cli(f"{LINE} --map account=metadata.ours")
    assert office.sql("SELECT id, name, seller, stripe_customer FROM accounts") == [
        ("acme", 'Café "acme", Ltd', "india", "cus_acme")
    ]
    for line in ("import accounts", "import usage --from-stripe", f"{LINE} accounts.csv"):
        office.cli(line, expect=2)
