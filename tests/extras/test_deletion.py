"""Each extra can be deleted, and so can all of them with the sandbox."""

import os
import re
import shlex
import shutil
import sys
from functools import partial
from importlib import import_module
from pathlib import Path

import pytest

from settlement import plugins
from tests.customising import page
from tests.support.office import BASIC_MINOR, MONTH

EXTRAS = sorted(path.parent.name for path in page.ROOT.glob("settlement/extras/*/__init__.py"))
OFFERED = plugins.answers(plugins.installed(), "commands", lambda found: {c.name for c in found})


def type_into(root, lines):
    """In a warm process: keep the libraries, and load our own code afresh from the copy."""
    for name in [name for name in sys.modules if name.split(".")[0] in ("settlement", "providers")]:
        del sys.modules[name]
    sys.path.insert(0, str(root))
    os.dup2(1, 2)
    cli = import_module("settlement.cli")
    assert Path(cli.__file__).is_relative_to(root)
    for line in lines:
        sys.argv = ["settlement", *shlex.split(line)]
        try:
            cli.main()
        except SystemExit as end:
            print(f"[exit {end.code or 0}]", flush=True)
    sys.exit()


class Copy:
    """The source, with its bytecode, and without some folders."""

    def __init__(self, office, *without):
        self.office, self.root = office, office.folder / "source"
        for name in ("settlement", "providers", "migrations"):
            shutil.copytree(page.ROOT / name, self.root / name)
        for folder in without:
            shutil.rmtree(self.root / folder)

    def type(self, *lines):
        """Return the exit codes, and all that was printed."""
        told = self.office.cli("", prepare=partial(type_into, self.root, lines)).out
        assert "Traceback" not in told
        return [int(code) for code in re.findall(r"\[exit (\d+)\]", told)], told

    def bill_and_refund(self):
        """Return the commands that --help lists."""
        self.office.add("acme")
        codes, told = self.type(
            "--help", f"run {MONTH}", "refund UK-000001 --amount 5.00 --ticket T-1 --by support"
        )
        assert codes == [0, 0, 0], told
        assert (self.office.paid(), self.office.mailed()) == ([("acme", BASIC_MINOR)], ["acme"])
        assert [each.amount_minor for each in self.office.sandbox.records().refunds] == [500]
        return listed(told)


def listed(shown):
    return set(re.findall(r"^  ([a-z][a-z-]+)  ", shown.partition("Exit codes")[0], re.M))


def offered(*extras):
    return {name for extra in extras for name in OFFERED.get(f"settlement.extras.{extra}", ())}


@pytest.mark.slow
@pytest.mark.parametrize("extra", EXTRAS)
def test_without_one_extra_only_its_commands_go(office, extra):
    copy = Copy(office, f"settlement/extras/{extra}")
    left = copy.bill_and_refund()
    assert left == listed(office.cli("--help").out) - offered(extra)

    codes, told = copy.type(*(f"{name} --help" for name in sorted(left & offered(*EXTRAS))))
    assert told.count(f"This needs settlement/extras/{extra},") == len(codes) - codes.count(0), told


def test_the_core_alone_imports_bills_refunds_and_cancels(office):
    copy = Copy(office, "providers/sandbox", *(f"settlement/extras/{name}" for name in EXTRAS))
    left = copy.bill_and_refund()
    assert left == listed(office.cli("--help").out) - offered(*EXTRAS)

    row = "account,meter,quantity,timestamp\nacme,calls,10,2026-04-02\n"
    (office.folder / "usage.csv").write_text(row)
    (office.folder / "usage.json").write_text("[{}]")
    codes, told = copy.type(
        "import usage usage.csv",
        "run 2026-04",
        "cancel acme 2026-04 --by lead --reason Wrong",
        "check",
        "import usage usage.json",
        "import accounts --from-stripe",
        *(f"{name} --help" for name in left),
    )
    assert codes == [0, 0, 0, 0, 1, 1] + [0] * len(left), told
    assert "extras/file_formats" in told and "extras/from_stripe" in told
    assert [each.amount_minor for each in office.sandbox.records().refunds] == [
        500,
        BASIC_MINOR + 120,
    ]


def test_extras_that_need_the_sandbox_say_so(office):
    codes, told = Copy(office, "providers/sandbox").type("--help", "drill --list", "demo")
    assert codes == [0, 1, 1] and told.count("This needs providers/sandbox,") == 2
    assert "sandbox" not in listed(told)


def test_the_manual_lists_each_extra():
    assert re.findall(r"^\| `(\w+)` \|", page.TEXT.partition("## The extras")[2], re.M) == EXTRAS
