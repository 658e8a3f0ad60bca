"""A page that needs a deleted extra says so, and the others go on working."""

import sys

from tests.support.office import MONTH


async def test_a_page_that_needs_another_extra_names_it(visitor, monkeypatch):
    monkeypatch.delitem(sys.modules, "settlement.extras.accountant.recurring", raising=False)
    monkeypatch.setitem(sys.modules, "settlement.extras.accountant", None)
    page = await visitor.get(f"/months/{MONTH}/revenue")
    assert page.status == 404 and "This needs settlement/extras/accountant" in page.text
    assert (await visitor.get("/needs")).status == 200
