import asyncio
import re
import signal

from settlement.config import Workspace
from settlement.extras.audit import dashboard as audit_page
from settlement.extras.dashboard import overview
from tests.money.helpers import BACS, DECLINED, SIGNED, open_accounts, pass_time
from tests.support.office import INDIAN, MONTH, account_row

BILLS = f"/months/{MONTH}/bills"
FIGURE = r"(Billed|Credited|Collected|Returned|Owed) [A-Z][a-z][A-Za-z ,']+ (-?[\d,]+\.\d\d)"


def bill_links(page):
    return [link for link in page.links if "/bill?" in link]


async def test_the_first_page_is_the_latest_month_by_currency(office, visitor):
    office.add("acme")
    office.add("declined", payment_method="pm_card_chargeDeclined", start=f"{MONTH}-01")
    office.add("namuna", **INDIAN)
    office.run("2026-02")
    office.run()

    page = await visitor.get("/")
    gbp, inr = page.text.split(" INR Billed")
    assert re.findall(FIGURE, gbp) == [
        ("Billed", "74.40"),
        ("Collected", "-37.20"),
        ("Owed", "37.20"),
    ]
    assert re.findall(FIGURE, inr) == [("Collected", "-1,180.00"), ("Owed", "0.00")]
    assert "Collected Paid through Stripe or by transfer" in gbp
    assert "February 2026: billed GBP 37.20, collected GBP 37.20" in page.text
    assert "Paid 2 Unpaid 1" in page.text
    assert bill_links(await visitor.get(f"{BILLS}?state=unpaid")) == [
        f"/months/{MONTH}/bill?account=declined"
    ]


async def test_a_drain_is_neither_a_kill_nor_a_failure(office, sandbox, visitor):
    office.add("acme")
    sandbox.fault("confirm", "hold_before")
    run = office.start(f"run {MONTH}")
    sandbox.wait_for_held()
    assert "Workers 1 alive" in (await visitor.get("/")).text
    assert (
        "Running charge" in (await visitor.get(f"/months/{MONTH}/bill?account=acme&detail=1")).text
    )

    run.signal(signal.SIGTERM)
    sandbox.release()
    run.wait()
    text = (await visitor.get("/")).text
    assert "Workers 0 alive Worker 1 started just now Drained" in text
    assert "Drained by an orderly stop 1 Taken over after a kill or a freeze 0" in text
    assert "Failed on an unexpected error 0" in text


async def test_any_account_id_has_a_page_and_names_stay_text(office, visitor):
    odd = ["a/../b", "..", "नमूना/१", "50% & more?#", "<script>alert(1)</script>"]
    office.load(
        "accounts",
        *(account_row(f"c{n}", account=id_) | {"name": f"{id_} Ltd"} for n, id_ in enumerate(odd)),
    )
    office.load(
        "subscriptions", *({"account": a, "plan": "basic", "start": "2026-01-01"} for a in odd)
    )
    office.run()

    for account in odd:
        found = await visitor.get(BILLS, params={"q": f"{account} LTD"})
        (link,) = bill_links(found)
        page = await visitor.get(link)
        assert f"{account} Ltd Paid" in page.text
        assert b"<script>" not in page.body + found.body
    assert len(bill_links(await visitor.get(f"{BILLS}?q=uk-000003"))) == 1
    assert len(bill_links(await visitor.get(BILLS, params={"q": "%"}))) == 1
    assert "No bills match" in (await visitor.get(f"{BILLS}?q=nobody")).text


async def test_paging_shows_everything_once(office, visitor):
    office.configure(approval={"above": {"GBP": "10"}})
    office.add(*(f"a{n:02}" for n in range(52)))
    office.run(expect=3)

    for first, marker in (
        (f"{BILLS}?q=example&state=awaiting_approval", "after="),
        ("/needs", "page="),
    ):
        seen, visited, path = [], [], first
        while path:
            page = await visitor.get(path)
            seen += bill_links(page)
            visited.append(path)
            onward = [link for link in page.links if marker in link and "page=1" not in link]
            path = next((link for link in onward if link not in visited), None)
        assert len(visited) > 1
        assert len(seen) == len(set(seen)) == 52


async def test_a_wrong_address_says_what_to_do(visitor):
    for path, status, words in (
        ("/months/2026-13", 404, "Write it like 2026-10"),
        ("/months/2025-01", 200, "settlement run 2025-01"),
        (f"/months/{MONTH}/bill?account=nobody", 404, "There is no bill for 'nobody'"),
        (f"{BILLS}?state=lost", 404, "Choose a state from"),
        (f"{BILLS}?q=%00", 400, "Type it again"),
        ("/customer?account=nobody", 404, "There is no account 'nobody'"),
        ("/statement?account=nobody", 404, "There is no account 'nobody'"),
        ("/search", 200, "Type part of a customer's name"),
        ("/debt?page=9", 200, "No invoice is unpaid"),
        ("/needs?page=-1", 404, "numbered from 1"),
        ("/document?number=UK-9", 404, "Open it from its bill's page"),
    ):
        page = await visitor.get(path)
        assert (page.status, words in page.text) == (status, True), path


async def test_it_outlives_its_database_connections(office, visitor):
    office.sql(
        """SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
           WHERE datname = current_database() AND pid <> pg_backend_pid()"""
    )
    page = await visitor.get("/")
    assert (page.status, "connection to the database was lost" in page.text) == (503, True)
    assert (await visitor.get("/")).status == 200


async def test_the_audit_runs_on_request_and_explains_a_missing_key(office, sandbox, serve):
    office.add("acme")
    office.run()
    sandbox.refund(sandbox.records().intents[0].id, 500)
    keyless = Workspace.load(office.folder, {"SETTLEMENT_DATABASE_URL": office.database_url})
    path = f"/months/{MONTH}/audit"

    for workspace, words in ((keyless, "STRIPE_API_KEY is not set"), (None, "Unknown refund Acme")):
        visitor = await (await serve(workspace)).sign_in()
        page = await visitor.get(path)
        assert "Run the audit" in page.text
        await visitor.post(path, page.forms[0])
        await visitor.wait_for(path, words)

    assert "out of date" not in (await visitor.get(path)).text
    office.cli("credit-note UK-000001 --amount 1 --ticket T-1 --reason Outage", expect=None)
    assert "This audit is out of date" in (await visitor.get(path)).text


async def test_an_audit_that_ends_while_its_page_is_made_is_shown_whole_or_not_yet(
    office, sandbox, visitor, monkeypatch
):
    office.add("acme")
    office.run()
    sandbox.refund(sandbox.records().intents[0].id, 500)
    audit, names = audit_page.audit, overview.names
    page_begun, audited = asyncio.Event(), asyncio.Event()

    async def audit_once_the_page_has_begun(*given):
        await page_begun.wait()
        found = await audit(*given)
        audited.set()
        return found

    async def names_once_audited(*given):
        page_begun.set()
        await audited.wait()
        return await names(*given)

    path = f"/months/{MONTH}/audit"
    form = (await visitor.get(path)).forms[0]
    monkeypatch.setattr(audit_page, "audit", audit_once_the_page_has_begun)
    monkeypatch.setattr(overview, "names", names_once_audited)
    assert "Reading Stripe's records" in (await visitor.post(path, form)).text
    assert "/customer?account=acme" in (await visitor.wait_for(path, "Unknown refund")).links


async def test_a_fault_in_the_settings_is_not_called_a_wrong_address(office, visitor):
    office.add("acme")
    office.edit_config('region = "london"', "region = ")
    page = await visitor.get("/statement?account=acme")
    assert (page.status, "settlement.toml" in page.text) == (500, True)


async def test_search_ignores_case_and_accents_in_any_script(office, visitor):
    names = ["ÉCOLE Nord", "ΟΔΟΣ Αθηνάς", "МОСКВА", "İSTANBUL Işık", "नमूना Traders", "50%_off"]
    office.load("accounts", *(account_row(f"c{n}", name=name) for n, name in enumerate(names)))
    asked = ["école", "ECOLE  nord", "οδος αθηνας", "москва", "istanbul ISIK", "नमूना", "%_"]
    for words, n in (*zip(asked, [0, 0, 1, 2, 3, 4, 5], strict=True), ("C2@example.com", 2)):
        links = (await visitor.get("/search", params={"q": words})).links
        assert [each for each in links if "/customer" in each] == [f"/customer?account=c{n}"], words


async def test_the_timeline_is_in_a_customers_terms_here_and_in_show(office, visitor):
    open_accounts(office, slow=BACS, declined=DECLINED)
    office.run()
    office.cli(f"cancel declined {MONTH} {SIGNED}")
    pass_time(office, days=4)
    office.run()

    slow = f"/months/{MONTH}/bill?account=slow"
    text = (await visitor.get(slow)).text
    assert re.search(
        r"Arithmetic.*Documents.*Charge sent, and waiting for the bank GBP 37.20"
        r".*Payment received \(pi_\w+\) GBP 37.20.*Receipt for UK-\d+ emailed",
        text,
    )
    assert "/confirm/1" not in text
    detail = (await visitor.get(f"{slow}&detail=1")).text
    assert ("/confirm/1" in detail, "Replayed" in detail) == (True, False)

    shown = office.cli(f"show declined {MONTH}").out.partition("What\n")[2]
    assert [" ".join(re.sub(r"-0+\d", "-N", line[19:]).split()) for line in shown.splitlines()] == [
        "GBP 37.20 Charge failed: Your card has insufficient funds.",
        "GBP 37.20 Invoice UK-N issued",
        "Failed-payment notice for UK-N emailed",
        "Bill cancelled: checked (by finance-lead)",
        "GBP 37.20 Credit note UK-CN-N issued against UK-N",
        "GBP 37.20 Payment cancelled at Stripe",
        "Credit note UK-CN-N emailed",
    ]
    assert "/cancel/1" in office.cli(f"show declined {MONTH} --detail").out
