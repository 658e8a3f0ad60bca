import pytest

from settlement.extras.drill.backup import Backup


@pytest.fixture
def backup(office):
    return Backup(office.database_url)
