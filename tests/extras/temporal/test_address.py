"""The address is judged by its spelling alone. Nothing here connects."""

import pytest

from settlement.config.parsing import parse_settings
from settlement.errors import SettlementError
from tests.support.office import CONFIG

client = pytest.importorskip("settlement.extras.temporal.client")
LONDON = parse_settings(CONFIG, "settlement.toml")


def test_it_must_be_in_the_workspaces_region():
    for region in ("eu-west-2.aws", "europe-west2.gcp"):
        client.check_address(f"{region}.api.temporal.io:7233", LONDON, is_encrypted=True)
    with pytest.raises(SettlementError, match="Temporal's host name puts it in us-east-1"):
        client.check_address("us-east-1.aws.api.temporal.io:7233", LONDON, is_encrypted=True)


def test_another_machine_needs_tls_unless_the_user_opts_out():
    for address in ("localhost:7233", "127.0.0.1:7233", "[::1]:7233"):
        client.check_address(address, LONDON, is_encrypted=False)
    with pytest.raises(SettlementError, match="without TLS"):
        client.check_address("temporal.example.com:7233", LONDON, is_encrypted=False)
    lax = parse_settings(f"{CONFIG}[database]\nallow_plaintext = true", "settlement.toml")
    client.check_address("temporal.example.com:7233", lax, is_encrypted=False)
