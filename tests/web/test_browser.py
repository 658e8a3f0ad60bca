"""The main paths, in real Chromium."""

from playwright.async_api import expect
from pypdf import PdfReader

from tests.support.office import BASIC_MINOR, MONTH

NOTE = "<img src=x> They rang. We agreed not to bill 3 to 5 March. <b>Renews soon.</b>"
WAIVED_MINOR = 3360


async def fits_a_phone(tab):
    await tab.set_viewport_size({"width": 360, "height": 700})
    return await tab.evaluate("document.documentElement.scrollWidth") <= 360


async def test_an_audience_watches_a_kill_and_the_resume_without_reloading(office, tab):
    await expect(tab.get_by_role("heading", name="No bills yet")).to_be_visible()
    office.add("acme")
    office.kill_at("confirm", "after_reply")
    await expect(tab.locator("#workers")).to_contain_text("Lost")
    assert await fits_a_phone(tab)

    await tab.get_by_role("link", name="Acme Example Ltd").click()
    await expect(tab.locator(".kill")).to_contain_text("Worker 1 was lost in the charge node")
    await expect(tab.locator(".node.current .name")).to_have_text("charge")
    await expect(tab.locator(".takeover")).to_have_count(0)

    office.run()
    await expect(tab.locator(".takeover")).to_contain_text("Worker 2")
    await expect(tab.locator(".kill")).to_contain_text("Worker 1 was lost in the charge node")
    await expect(tab.locator(".takeover ~ .replay").first).to_contain_text("Confirm")
    await expect(tab.locator(".node.current .name")).to_have_text("send_receipt")
    await expect(tab.locator(".sums .total")).to_contain_text("37.20")
    assert office.paid() == [("acme", BASIC_MINOR)]
    assert await fits_a_phone(tab)

    async with tab.expect_download() as download:
        await tab.get_by_role("link", name="Invoice UK-000001").click()
    assert "37.20" in PdfReader(await (await download.value).path()).pages[0].extract_text()

    await tab.get_by_role("link", name="Audit").click()
    await tab.get_by_role("button", name="Run the audit").click()
    await expect(tab.get_by_role("heading", name="No findings")).to_be_visible()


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
    await tab.get_by_role("button", name="Approve GBP 157.20").click()

    await expect(tab.locator("main")).to_contain_text("has changed since you looked")
    assert not office.sql("SELECT 1 FROM grants WHERE decision IS NOT NULL")
    await tab.get_by_role("link", name="Look again").click()
    await expect(tab.get_by_role("button", name="Approve GBP 277.20")).to_be_visible()
