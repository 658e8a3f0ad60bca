"""The code blocks of docs/customising.md, and how to apply them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]

_BLOCKS = re.findall(
    r"^```(\w*)\n(.*?)^```$", (ROOT / "docs" / "customising.md").read_text(), re.M | re.S
)


def _by_file(*languages):
    named = (text.partition("\n") for language, text in _BLOCKS if language in languages)
    return {heading.strip("{#} "): body for heading, _, body in named}


FILES = _by_file("python", "toml", "jinja")
DIFFS = _by_file("diff")
OUTPUT = [line for language, text in _BLOCKS if language == "text" for line in text.splitlines()]


def patch(path, diff):
    """Each hunk is found by its whole lines, which must be in the file exactly once."""
    text = path.read_text()
    for hunk in diff.split("@@\n"):
        lines = hunk.splitlines(keepends=True)
        old, new = ("\n" + "".join(s[1:] for s in lines if s[0] != sign) for sign in "+-")
        assert text.count(old) == 1, f"docs/customising.md no longer fits {path.name}:{old}"
        text = text.replace(old, new)
    path.write_text(text)
