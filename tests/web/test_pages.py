import signal

from settlement.config import Workspace
from tests.support.office import INDIAN, MONTH, account_row

BILLS = f"/months/{MONTH}/bills"


def bill_links(page):
    return [link for link in page.links if "/bill?" in link]


async def test_the_first_page_is_the_latest_month_by_currency(office, visitor):
    office.add("acme")
    office.add("declined", payment_method="pm_card_chargeDeclined", start=f"{MONTH}-01")
    office.add("namuna", **INDIAN)
    office.run("2026-02")
    office.run()

    page = await visitor.get("/")
    assert "GBP Billed 74.40 Collected 37.20 Outstanding 37.20" in page.text
    assert "INR Billed 1,180.00 Collected 1,180.00 Outstanding 0.00" in page.text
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
    assert "Running charge" in (await visitor.get(f"/months/{MONTH}/bill?account=acme")).text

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
    assert (page.status, "Reload in a moment" in page.text) == (503, True)
    assert (await visitor.get("/")).status == 200


async def test_the_audit_runs_on_request_and_explains_a_missing_key(office, sandbox, serve):
    office.add("acme")
    office.run()
    sandbox.refund(sandbox.records().intents[0].id, 500)
    keyless = Workspace.load(office.folder, {"SETTLEMENT_DATABASE_URL": office.database_url})
    path = f"/months/{MONTH}/audit"

    for workspace, words in ((keyless, "STRIPE_API_KEY is not set"), (None, "Unknown refund acme")):
        visitor = await (await serve(workspace)).sign_in()
        page = await visitor.get(path)
        assert "Run the audit" in page.text
        await visitor.post(path, page.forms[0])
        await visitor.wait_for(path, words)
