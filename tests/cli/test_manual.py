"""The manual's links lead somewhere, and its settings are the code's."""

import re
import tomllib
from pathlib import Path

import pytest

from settlement.config import Settings

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_and_anchor_resolves(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in prose(PAGES[0])] == []


def test_pages_that_the_source_names_exist():
    for folder in ("settlement", "providers", "scripts"):
        for path in (ROOT / folder).rglob("*"):
            if path.suffix in (".py", ".toml", ".typ", ".html"):
                for name in re.findall(r"docs/[\w-]+\.md", path.read_text()):
                    assert (ROOT / name).exists(), path


def test_each_setting_is_described():
    manual = "".join(page.read_text() for page in PAGES)
    for table in Settings.model_fields.values():
        for key in getattr(table.annotation, "model_fields", ()):
            assert re.search(rf"`{key}`|^(# )?{key} =|\.{key}\]", manual, re.M), key


def test_the_reference_has_the_real_defaults():
    block = re.search(r"```toml\n(.*?)```", (ROOT / "docs" / "reference.md").read_text(), re.S)
    listed = tomllib.loads(block[1])
    del listed["stripe"]["requests_per_second"]  # The wiring supplies this one.
    for name, keys in listed.items():
        default = Settings.model_fields[name].default
        assert type(default)(**keys) == default
