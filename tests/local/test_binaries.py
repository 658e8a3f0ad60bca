"""Which Postgres runs, and fetching one."""

import os
import shutil
import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from settlement.database.local import download, local_postgres
from settlement.errors import SettlementError
from settlement.extras.backups.dumps import backup, restore
from tests.local.helpers import charges, query


@pytest.fixture
def cache(monkeypatch):
    """An empty cache that the server's account can reach, whoever runs the tests."""
    home = Path(tempfile.mkdtemp(prefix="empty cache ", dir="/tmp"))
    home.chmod(0o755)
    monkeypatch.setenv("XDG_CACHE_HOME", str(home))
    monkeypatch.setattr(download, "ROOT_CACHE", home / "settlement")
    yield home / "settlement"
    shutil.rmtree(home)


@pytest.fixture
def offline(monkeypatch):
    """Send every request to a port of ours on which nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        for name in ("https_proxy", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{closed.getsockname()[1]}")
        yield


def test_a_named_folder_must_hold_the_datas_major_version(workspace, tmp_path, monkeypatch):
    with local_postgres(workspace) as server:
        monkeypatch.setenv("SETTLEMENT_POSTGRES_BIN", str(server.bin_directory))
    (server.data_directory / "PG_VERSION").write_text("42\n")
    with pytest.raises(SettlementError, match="needs Postgres 42"), local_postgres(workspace):
        pass

    monkeypatch.setenv("SETTLEMENT_POSTGRES_BIN", str(tmp_path))
    with pytest.raises(SettlementError, match="bin folder"), local_postgres(workspace):
        pass


def test_the_datas_own_version_is_fetched_and_no_network_is_explained(
    workspace, cache, offline, monkeypatch
):
    monkeypatch.delenv("SETTLEMENT_POSTGRES_BIN", raising=False)
    (workspace / ".settlement/postgres/PG_VERSION").write_text("42\n")
    with (
        pytest.raises(SettlementError, match=r"fetch Postgres 42.*Check the network"),
        local_postgres(workspace),
    ):
        pass
    assert [path.name for path in cache.iterdir()] == ["fetch.lock"]


@pytest.mark.skipif(
    not os.environ.get("SETTLEMENT_TEST_FETCH"), reason="downloads: set SETTLEMENT_TEST_FETCH=1"
)
def test_racers_fetch_once_and_a_backup_moves_to_the_fetched_version(
    workspace, tmp_path, cache, monkeypatch, caplog
):
    backup(workspace, tmp_path / "march.dump")
    monkeypatch.setenv("SETTLEMENT_POSTGRES_BIN", "fetch")

    def restore_into(name):
        restore(tmp_path / name, tmp_path / "march.dump")
        with local_postgres(tmp_path / name) as server:
            assert server.bin_directory.is_relative_to(cache)
            assert query(server.url, "SET TimeZone = 'Asia/Kolkata'") is None
            return charges(server.url)

    with ThreadPoolExecutor() as racers:
        assert list(racers.map(restore_into, ["one", "two"])) == [["first"], ["first"]]
    (notice,) = caplog.messages
    assert notice.startswith("Fetching Postgres")
