"""The main paths, in real Chromium."""

import re

import psycopg
import pytest
from playwright.async_api import expect
from pypdf import PdfReader

from tests.money.helpers import SIGNED, mails_to, open_accounts
from tests.support.office import BASIC_MINOR, MONTH

NOTE = "<img src=x> They rang. We agreed not to bill 3 to 5 March. <b>Renews soon.</b>"
WAIVED_MINOR = 3360


BROKEN_WORDS = """() => [...document.querySelectorAll("bdi")].flatMap(({ firstChild: text }) =>
    [...text.data.matchAll(/\\p{L}+/gu)].filter(({ 0: word, index }) => {
        const range = new Range();
        range.setStart(text, index);
        range.setEnd(text, index + word.length);
        return range.getClientRects().length > 1;
    }).map(([word]) => word))"""


# Stops the page's clock at 400 ms, however busy the machine is, and finds the first card's button.
JUST_ARRIVED = """() => {
    for (const each of document.getAnimations()) { each.pause(); each.currentTime = 400; }
    const button = document.querySelector(".card button[name]");
    button.scrollIntoView({ block: "center" });
    const { x, y } = button.getBoundingClientRect();
    return [x + 20, y + 10];
}"""


async def fits_a_phone(tab):
    await tab.set_viewport_size({"width": 320, "height": 700})
    assert await tab.evaluate(BROKEN_WORDS) == []
    return await tab.evaluate("document.documentElement.scrollWidth") <= 320


async def press(tab, name, role="button"):
    await tab.get_by_role(role, name=name).click()


@pytest.mark.slow
async def test_an_audience_watches_a_kill_and_the_resume_without_reloading(office, tab):
    await expect(tab.get_by_role("heading", name="No bills yet")).to_be_visible()
    office.add("acme")
    office.kill_at("confirm", "after_reply")
    await expect(tab.locator("#workers")).to_contain_text("Lost")
    assert await fits_a_phone(tab)

    doubts = tab.locator("#doubts")
    await expect(doubts).to_contain_text(re.compile("1 bill in doubt.*Charge of GBP 37.20", re.S))

    await doubts.get_by_role("link", name="Acme Example Ltd").click()
    await expect(tab.locator(".kill")).to_contain_text("Worker 1 was lost in the charge node")
    await expect(tab.locator(".node.current .name")).to_have_text("charge")
    await expect(tab.locator(".takeover")).to_have_count(0)

    await press(tab, "Month", "link")
    office.run()
    await expect(doubts).to_contain_text(re.compile("Nothing is in doubt.*Happened once", re.S))
    await doubts.get_by_role("link", name="Acme Example Ltd").click()
    await expect(tab.locator(".takeover")).to_contain_text("Worker 2")
    await expect(tab.locator(".kill")).to_contain_text("Worker 1 was lost in the charge node")
    await expect(tab.locator(".takeover ~ .replay").first).to_contain_text("not repeated")
    await expect(tab.locator(".node.current .name")).to_have_text("send_receipt")
    await expect(tab.locator(".sums .total").first).to_contain_text("37.20")
    assert office.paid() == [("acme", BASIC_MINOR)]
    assert await fits_a_phone(tab)

    async with tab.expect_download() as download:
        await tab.get_by_role("link", name="Invoice UK-000001").click()
    assert "37.20" in PdfReader(await (await download.value).path()).pages[0].extract_text()

    await tab.get_by_role("link", name="Audit").click()
    await tab.get_by_role("button", name="Run the audit").click()
    await expect(tab.get_by_role("heading", name="No findings")).to_be_visible()


@pytest.mark.slow
async def test_approving_by_keyboard_while_the_page_updates(office, tab):
    office.add("acme")
    office.note("acme", NOTE)
    office.run(expect=3)
    await tab.goto("/needs")
    await expect(tab.locator("blockquote")).to_have_text(NOTE)
    await expect(tab.locator("mark")).to_have_text("We agreed not to bill 3 to 5 March")
    await expect(tab.locator(".figures dd")).to_have_text(["GBP 33.60", "GBP 37.20"])
    assert await fits_a_phone(tab)

    for key in ("Tab", "Enter", "Tab", "Tab", "Tab", "Tab"):  # Skip link, filters, the bill's link.
        await tab.keyboard.press(key)
    await tab.keyboard.type("finance-lead")
    await tab.keyboard.press("Tab")
    await tab.keyboard.type("Seen the out")
    await tab.keyboard.press("Enter")  # Must not press Approve.
    office.add("later")
    office.note("later", "Maybe a discount?")
    office.run(expect=3)
    await expect(tab.locator(".card")).to_have_count(2)
    await tab.keyboard.type("age report")
    await tab.keyboard.press("Tab")
    await tab.keyboard.press("Enter")

    await expect(tab.get_by_role("status")).to_contain_text("Approved the bill for acme")
    await expect(tab.get_by_label("Your name")).to_have_value("finance-lead")
    assert office.sql("SELECT decided_by, why FROM grants") == [
        ("finance-lead", "Seen the outage report")
    ]
    await expect(tab.locator("blockquote")).to_have_text("Maybe a discount?")
    await tab.get_by_role("button", name="Bill without the note").click()
    await expect(tab.get_by_role("heading", name="Nothing needs you")).to_be_visible()
    office.run()
    assert office.paid() == [("acme", WAIVED_MINOR), ("later", BASIC_MINOR)]


@pytest.mark.slow
async def test_a_second_click_never_lands_on_the_next_customer(office, tab):
    office.configure(approval={"above": {"GBP": "10"}})
    office.add(*"abcdefgh")
    office.run(expect=3)
    await tab.goto("/needs")
    await tab.get_by_label("Your name").first.fill("finance-lead")

    for presses, label in enumerate(("Approve GBP", "Reject the bill", "Approve GBP"), 1):
        async with tab.expect_navigation(wait_until="commit"):
            await tab.get_by_role("button", name=label).first.click()
        # The worst case: the next one's button comes up under the pointer, and is clicked at once.
        await tab.wait_for_selector(".card button[name]")
        x, y = await tab.evaluate(JUST_ARRIVED)
        await tab.mouse.click(x, y)
        await tab.evaluate("document.getAnimations().forEach((each) => each.finish())")
        await tab.goto("/needs?kind=approval")
        assert len(office.sql("SELECT FROM grants WHERE decided_by IS NOT NULL")) == presses


@pytest.mark.slow
async def test_a_page_left_open_cannot_approve_a_new_draft(office, tab):
    office.configure(approval={"above": {"GBP": "10"}})
    office.add("acme")
    office.run(expect=3)
    await tab.reload()
    await tab.get_by_role("searchbox").fill("half typ")
    office.use("acme", 1000)
    office.cli(f"redraft acme {MONTH} --by support-lead")
    await expect(tab.locator("#states")).to_contain_text("Pending")
    await expect(tab.get_by_role("searchbox")).to_be_focused()
    await expect(tab.get_by_role("searchbox")).to_have_value("half typ")
    office.run(expect=3)

    await tab.goto("/needs")
    await tab.get_by_label("Your name").fill("finance-lead")
    office.use("acme", 1000)
    office.cli(f"redraft acme {MONTH} --by support-lead")
    office.run(expect=3)
    await expect(tab.locator(".stale")).to_be_visible()
    await expect(tab.get_by_role("button", name="Approve GBP 157.20")).to_be_disabled()
    await press(tab, "Reload", "link")
    await expect(tab.get_by_role("button", name="Approve GBP 277.20")).to_be_enabled()


@pytest.mark.slow
async def test_a_held_note_is_adjusted_and_many_are_approved_at_once(office, tab):
    office.configure(approval={"above": {"GBP": "10"}})
    office.add("changed", "noted", "plain", "unticked")
    office.note("noted", "Maybe a discount?")
    office.run(expect=3)

    await tab.goto("/needs?kind=held")
    await tab.get_by_label("Your name").fill("finance-lead")
    await tab.get_by_label("Reason").fill("Sales confirmed it")
    await tab.get_by_label("Percent off").fill("ten")
    await press(tab, "Apply the adjustment")
    await expect(tab.locator("#outcome")).to_contain_text("'ten', which is not a number")
    await expect(tab).to_have_url(re.compile(r"/needs\?kind=held$"))
    await expect(tab.get_by_label("Reason")).to_have_value("Sales confirmed it")
    assert await fits_a_phone(tab)
    await tab.get_by_label("Percent off").fill("10%")
    await tab.get_by_role("button", name="Apply the adjustment").dblclick()
    await expect(tab.locator(".preview dd")).to_have_text(["GBP 37.20", "GBP 33.48"])
    await tab.get_by_role("button", name="Confirm").dblclick()
    await expect(tab.locator("#outcome")).to_contain_text("33.48. It will still need approval")
    office.run(expect=3)

    await press(tab, "Approve many at once", "link")
    await tab.get_by_label("Tick all").check()
    await tab.get_by_label("Unticked Example Ltd").uncheck()
    assert await fits_a_phone(tab)
    office.use("changed", 1000)
    office.cli(f"redraft changed {MONTH} --by support-lead")
    office.run(expect=3)
    await press(tab, "Approve those ticked")
    await expect(tab.locator("#outcome")).to_contain_text(
        re.compile("Approved 2 of 3.*bill for changed .* has changed", re.S)
    )
    await expect(tab.get_by_label("Changed Example Ltd")).not_to_be_checked()
    office.run(expect=3)
    assert office.paid() == [("noted", 3348), ("plain", BASIC_MINOR)]


@pytest.mark.slow
async def test_support_finds_a_customer_and_finance_settles_their_invoice(office, tab):
    open_accounts(office, ecole={"name": "ÉCOLE Featherstonehaugh", "collection": "invoice"})
    office.run("2026-02")
    office.cli(f"cancel ecole 2026-02 {SIGNED}")
    office.cli(f"rebill ecole 2026-02 {SIGNED}")
    office.run("2026-02")
    office.run()
    outcome = tab.locator("#outcome")

    async def search(words):
        await tab.get_by_role("searchbox").fill(words)
        await tab.keyboard.press("Enter")
        await expect(tab.get_by_role("heading", level=1)).to_contain_text(words)
        assert await fits_a_phone(tab)

    await search("uk-cn-000001")
    await press(tab, "Bill for February 2026", "link")
    await expect(tab.locator(".rows a")).to_have_text(
        ["Invoice UK-000001", "Credit note UK-CN-000001", "Invoice UK-000002"]
    )

    await press(tab, "Issue a credit note", "link")
    await tab.get_by_label("Amount").fill("99")
    await tab.get_by_label("Support ticket").fill("T-1")
    await tab.get_by_label("Your name").fill("finance-lead")
    await tab.get_by_label("Reason").fill("Outage")
    await press(tab, "Issue the credit note")
    await expect(outcome).to_contain_text("Only GBP 37.20 of UK-000002 is left")
    await tab.get_by_label("Amount").fill("7.20")
    await press(tab, "Issue the credit note")
    await press(tab, "Confirm")
    await expect(outcome).to_contain_text("Credit note UK-CN-000002 takes GBP 7.20 off UK-000002")

    for reference in ("Wrong one", "BACS 0042"):
        await press(tab, "Record a payment", "link")
        await expect(tab.get_by_label("Amount")).to_have_value("30.00")
        await tab.get_by_label("reference").fill(reference)
        assert await fits_a_phone(tab)
        await press(tab, "Record the payment")
        await press(tab, "Confirm")
        await expect(outcome).to_have_text("Recorded GBP 30.00.")
        if reference == "Wrong one":
            await press(tab, "Reverse a payment", "link")
            await tab.get_by_label("Reason").fill("Another customer's")
            await press(tab, "Reverse the payment")
            await press(tab, "Confirm")
            await expect(outcome).to_have_text("Reversed GBP 30.00.")

    await press(tab, "Send a document again", "link")
    await tab.get_by_label("To", exact=True).fill("payables@example.com")
    await press(tab, "Send the document again")
    await expect(outcome).to_contain_text("sends UK-000002 to payables@example.com")
    office.run("2026-02")
    assert len(mails_to(office, "payables")) == 1

    await search("bacs 0042")
    await expect(tab.locator(".list")).to_contain_text("GBP 30.00")
    await search("école")
    await press(tab, "ÉCOLE Featherstonehaugh", "link")
    await expect(tab.locator(".headline")).to_have_text("Owes GBP 37.20")
    await expect(tab.locator(".badge")).to_have_text(["Invoiced", "Paid", "Cancelled"])
    balance = tab.locator(".books").last.locator("td")
    await expect(balance).to_have_text(["111.60", "-44.40", "-30.00", "37.20"])
    await expect(tab.locator("main")).to_contain_text("Basic plan, 1 seat From 1 Jan 2026")
    assert await fits_a_phone(tab)
    async with tab.expect_download() as download:
        await press(tab, "Statement as a PDF", "link")
    assert "BACS 0042" in PdfReader(await (await download.value).path()).pages[0].extract_text()

    await press(tab, "Owed", "link")
    await expect(tab.locator(".total td")).to_have_text(["37.20", *"–––––", "37.20"])
    for width in (768, 1000):
        await tab.set_viewport_size({"width": width, "height": 700})
        assert await tab.locator(".broad").evaluate("e => e.scrollWidth <= e.clientWidth")
    assert await fits_a_phone(tab)
    office.cli(f"record-payment ecole {MONTH} --reference Rest")
    await expect(tab.get_by_role("heading", name="No invoice is unpaid")).to_be_visible()
    office.cli(f"reverse-payment ecole {MONTH} --reference Rest --reason Mistake")
    office.add("ecole", plan="double", start=f"{MONTH}-20", name="École", collection="invoice")
    await tab.get_by_text("More", exact=True).click()
    await press(tab, "Recurring revenue", "link")
    await expect(tab.locator(".total td").last).to_have_text("31.00")  # As it was billed.
    await tab.goto("/months/2026-04/revenue")
    await expect(tab.locator(".total td")).to_have_text(["31.00", "–", "31.00", "–", "–", "62.00"])
    assert await fits_a_phone(tab)
    await tab.goto(f"/months/{MONTH}")
    await press(tab, "Bills", "link")
    await tab.get_by_label("State").select_option("invoiced")
    await tab.get_by_label("Filter this month").fill("école")
    await press(tab, "Filter")
    await expect(tab).to_have_url(re.compile("state=invoiced"))
    await expect(tab.locator(".list tbody")).to_contain_text("UK-000003")
    assert await fits_a_phone(tab)


@pytest.mark.slow
async def test_an_error_page_gives_the_cause_and_recovers_by_itself(office, postgres, tab):
    await tab.goto("/search")  # It doesn't poll, so the next page is the first to meet the fault.
    name = office.sql("SELECT current_database()")[0][0]
    with psycopg.connect(postgres.url, autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        admin.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s",
            [name],
        )
        await tab.goto("/needs")
        await expect(tab.locator("#problem")).to_contain_text("not currently accepting connections")
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    await expect(tab.get_by_role("heading", name="Nothing needs you")).to_be_visible()
