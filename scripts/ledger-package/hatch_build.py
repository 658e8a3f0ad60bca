"""Take the small distribution's files from the checkout, or from the sdist that has copies."""

from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SHIPPED = (
    "settlement/__init__.py",
    "settlement/ledger",
    "settlement/extras/review",
    "settlement/crashtest.py",
    "settlement/extras/crashtest/harness",
)


class Hook(BuildHookInterface):
    def initialize(self, version, build_data):
        here = Path(self.root)
        source = here if (here / "PKG-INFO").exists() else here.parents[1]
        build_data["force_include"] |= {str(source / path): path for path in SHIPPED}
        place = "force_include" if self.target_name == "sdist" else "extra_metadata"
        build_data[place][str(source / "LICENSE")] = "LICENSE"
