import pytest

from settlement.config import Workspace
from settlement.config.parsing import parse_settings
from settlement.errors import SettlementError
from tests.support.office import CONFIG


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("region =", "regoin =", "regoin is not a setting; did you mean region?"),
        (
            'invoice_prefix = "UK"',
            'invoce_prefix = "UK"',
            "sellers.uk.invoce_prefix is not a setting; did you mean invoice_prefix?",
        ),
        ("unit_price", "unitprice", "did you mean unit_price?"),
        ('fee = "62.00"', 'fee = "-1"', "plans.double.fee"),
        ('currency = "INR"', 'currency = "ISK"', "not a supported currency"),
        ("Europe/London", "Europe/Leeds", "not a time zone"),
        ('fee = "62.00"', "fee = 62.00.1", "line 32"),
        ('invoice_prefix = "IN"', 'invoice_prefix = "INDIA"', "17 characters"),
        ('invoice_prefix = "IN"', 'invoice_prefix = "UK"', "uses it too"),
        (
            'invoice_prefix = "UK"',
            'invoice_prefix = "UK"\ninvoice_pattern = "IN/{fy}/{number:06}"',
            "same numbers",
        ),
        ('invoice_prefix = "IN"', 'invoice_prefix = "IN"\nregion = "mumbai"', "only from 'mumbai'"),
    ],
)
def test_a_mistake_is_named(old, new, words):
    with pytest.raises(SettlementError) as raised:
        parse_settings(CONFIG.replace(old, new), "settlement.toml")
    assert words in str(raised.value)
    assert str(raised.value).startswith("settlement.toml")


def test_an_unquoted_price_is_exact():
    settings = parse_settings(CONFIG.replace('"0.10"', "0.1"), "settlement.toml")
    assert str(settings.plans["basic"].charges[0].unit_price) == "0.1"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(tmp_path, monkeypatch, encoding):
    monkeypatch.delenv("STRIPE_API_KEY", raising=False)
    monkeypatch.setenv("SETTLEMENT_MODEL", "from-the-environment")
    secrets = "STRIPE_API_KEY=sk_test_$ecret\nexport SETTLEMENT_MODEL='from-the-file'\n"
    (tmp_path / "settlement.toml").write_text(CONFIG, encoding, newline="\r\n")
    (tmp_path / ".env").write_text(secrets, encoding, newline="\r\n")
    workspace = Workspace.load(tmp_path)
    assert workspace.variable("STRIPE_API_KEY") == "sk_test_$ecret"
    assert workspace.variable("SETTLEMENT_MODEL") == "from-the-environment"
    assert "ecret" not in repr(workspace)
