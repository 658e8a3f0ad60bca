"""Temporal is an extra: who doesn't ask for it never meets it."""

import sys

import pytest

from tests.support.office import BASIC_MINOR, MONTH


def uninstall_temporal():
    assert not [name for name in sys.modules if name.startswith("temporalio")]
    sys.modules["temporalio"] = None


@pytest.mark.slow
def test_the_extra_is_needed_only_once_an_address_is_set(office):
    office.add("acme")
    office.cli(f"run {MONTH}", prepare=uninstall_temporal)
    assert office.paid() == [("acme", BASIC_MINOR)]
    office.env["SETTLEMENT_TEMPORAL_ADDRESS"] = "127.0.0.1:7233"
    assert "--extra temporal" in office.cli(f"run {MONTH}", 1, uninstall_temporal).err
    assert "--extra temporal" in office.cli("drill --temporal --all", 1, uninstall_temporal).err
