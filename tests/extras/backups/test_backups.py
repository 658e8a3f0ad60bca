import shutil
import signal

import pytest

from settlement.database.local import discard, has_database, local_postgres
from settlement.errors import SettlementError
from settlement.extras.backups.dumps import backup, restore
from tests.local.helpers import charges, copy_workspace, query

APPEND_ONLY = """
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'append only'; END $$;
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON charges EXECUTE FUNCTION refuse();
"""
RESTORE_AND_DIE = """
import signal, sys
from pathlib import Path
from settlement.extras.backups import dumps as backups

load = backups._load
backups._load = lambda *arguments: (load(*arguments), signal.raise_signal(signal.SIGKILL))
backups.restore(Path(sys.argv[1]), Path(sys.argv[1], "source.dump"))
"""


@pytest.fixture(scope="module")
def dump(pristine, tmp_path_factory):
    """A backup with one more charge than the workspace has, taken while the server was in use."""
    folder = tmp_path_factory.mktemp("backups")
    workspace = copy_workspace(pristine, folder / "workspace")
    with local_postgres(workspace) as server:
        query(server.url, APPEND_ONLY + "INSERT INTO charges VALUES ('backed up')")
        backup(workspace, folder / "march.dump")
    discard(workspace)
    return folder / "march.dump"


def charges_in(workspace):
    with local_postgres(workspace) as server:
        return charges(server.url)


@pytest.mark.slow
def test_a_backup_is_private_and_never_overwrites(dump, workspace):
    assert dump.stat().st_mode & 0o777 == 0o600
    before = dump.read_bytes()
    with pytest.raises(SettlementError, match="already exists"):
        backup(workspace, dump)
    assert dump.read_bytes() == before


def test_a_failed_backup_leaves_no_file(workspace, tmp_path):
    with local_postgres(workspace) as server:
        (table,) = query(server.url, "SELECT pg_relation_filepath('charges')")
        (server.data_directory / table).unlink()
        with pytest.raises(SettlementError, match="Could not back up"):
            backup(workspace, tmp_path / "march.dump")
    with pytest.raises(SettlementError, match="Cannot write the backup"):
        backup(workspace, tmp_path / "no such folder/march.dump")
    with pytest.raises(SettlementError, match="no local database"):
        backup(tmp_path / "elsewhere", tmp_path / "march.dump")
    assert list(tmp_path.iterdir()) == [workspace]


@pytest.mark.slow
def test_a_restore_brings_the_triggers_and_keeps_what_it_replaced(dump, workspace):
    replaced = restore(workspace, dump)
    with local_postgres(workspace) as server:
        assert charges(server.url) == ["backed up", "first"]
        assert query(server.url, "SELECT tgname FROM pg_trigger") == ["append_only"]

    shutil.rmtree(server.data_directory)
    replaced.rename(server.data_directory)
    assert charges_in(workspace) == ["first"]


def test_a_restore_into_a_new_workspace(dump, tmp_path):
    assert restore(tmp_path / "new", dump) is None
    assert charges_in(tmp_path / "new") == ["backed up", "first"]


def test_a_restore_is_refused_while_the_server_is_in_use(dump, workspace):
    with local_postgres(workspace) as server:
        with pytest.raises(SettlementError, match="another command is using it"):
            restore(workspace, dump)
        assert charges(server.url) == ["first"]


@pytest.mark.slow
def test_a_backup_that_was_cut_short_changes_nothing(dump, workspace, tmp_path):
    (tmp_path / "short.dump").write_bytes(dump.read_bytes()[:-20])
    with pytest.raises(SettlementError, match="Nothing was changed"):
        restore(workspace, tmp_path / "short.dump")
    assert charges_in(workspace) == ["first"]


def test_a_file_that_is_no_backup_creates_nothing(tmp_path):
    (tmp_path / "usage.csv").write_text("account,quantity\n")
    with pytest.raises(SettlementError, match="is not a backup"):
        restore(tmp_path, tmp_path / "usage.csv")
    with pytest.raises(SettlementError, match="Cannot read the backup"):
        restore(tmp_path, tmp_path / "missing.dump")
    assert not has_database(tmp_path)


@pytest.mark.slow
def test_a_restore_killed_before_the_swap_leaves_the_old_ledger(dump, workspace, clients):
    shutil.copy(dump, workspace / "source.dump")
    assert clients.start(RESTORE_AND_DIE).wait() == -signal.SIGKILL
    assert charges_in(workspace) == ["first"]


def test_a_restore_killed_between_its_two_renames_is_finished_by_the_next_start(workspace):
    (workspace / ".settlement/postgres").rename(workspace / ".settlement/postgres.finished")
    assert charges_in(workspace) == ["first"]
