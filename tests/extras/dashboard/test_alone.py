"""The dashboard works with any other extra deleted, since their pages come through a hook."""

import ast
from pathlib import Path

import pytest

from settlement import plugins
from settlement.extras import dashboard
from tests.support.office import MONTH

OWN = ("/", "/needs", "/search?q=acme", "/customer?account=acme", f"/months/{MONTH}/bills")


def test_it_imports_no_other_extra():
    imported = {
        f"{node.module}.{name.name}".split(".")[2]
        for path in Path(dashboard.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("settlement.extras")
        for name in node.names
    }
    assert imported == {"dashboard"}


@pytest.fixture
def alone(monkeypatch):
    manager = plugins.installed.__wrapped__()
    for extra in manager.get_plugins() - {dashboard}:
        manager.unregister(extra)
    monkeypatch.setattr(plugins, "installed", lambda: manager)


async def test_alone_it_links_to_no_page_that_has_gone(alone, office, visitor):
    office.add("acme")
    office.run()
    pages = [await visitor.get(path) for path in (*OWN, f"/months/{MONTH}/bill?account=acme")]
    for link in {link for page in pages for link in page.links if link.startswith("/")}:
        assert (await visitor.get(link)).status == 200, link
    assert (await visitor.get("/debt")).status == 404
