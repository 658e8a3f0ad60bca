"""`import accounts --from-stripe`."""

from providers.sandbox.billing_examples import discount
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


def test_the_vat_id_is_chosen_by_type_and_nothing_is_dropped_in_silence(office, sandbox):
    paris = {"line1": "1 Rue", "country": "FR"}
    siren, vat = ("fr_siren", "404833048"), ("eu_vat", "FR83404833048")
    for name, ids in (("both", [siren, vat]), ("siren", [siren])):
        customer(sandbox, name, address=paris, tax_ids=[{"type": t, "value": v} for t, v in ids])
    customer(sandbox, "reverse", address=paris, tax_exempt="reverse")
    customer(sandbox, "charity", tax_exempt="exempt")
    customer(sandbox, "novel", address=paris, tax_exempt="a_new_kind")
    customer(sandbox, "credit", invoice_credit_balance={"gbp": 500})
    customer(sandbox, "coupon", discount=discount("HALF", "2026-01-01", percent_off=50))

    report = office.cli(f"{LINE} --default seller=uk --skip-invalid --json").json
    assert [each["reason"].split()[0] for each in report["rejections"]] == [
        "cus_charity",
        "cus_novel",
    ]
    for topic, name in (("balance", "credit"), ("coupon,", "coupon"), ("VAT", "siren")):
        (notice,) = [each for each in report["notices"] if topic in each]
        assert f"cus_{name}" in notice
    query = "SELECT id, tax_id, business FROM accounts WHERE country = 'FR' ORDER BY id"
    assert office.sql(query) == [
        ("cus_both", "FR83404833048", None),
        ("cus_reverse", None, True),
        ("cus_siren", None, None),
    ]
    assert office.cli(f"{LINE} --default seller=uk --ignore tax_exempt --json").json["new"] == 2
