import sys
from pathlib import Path

import pytest


@pytest.fixture
def program():
    """The command for one of the small programs."""
    path = Path(__file__).with_name("program.py")
    return lambda *arguments: [sys.executable, "-IS", str(path), *map(str, arguments)]
