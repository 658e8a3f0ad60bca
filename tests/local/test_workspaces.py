"""A ledger stays with its workspace, wherever that is and whoever runs it."""

import multiprocessing
import os
import pwd
import shutil
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psycopg
import pytest

from settlement.database.local import discard, has_database, local_postgres
from settlement.database.local.accounts import Account
from settlement.errors import SettlementError
from settlement.extras.backups.dumps import backup, restore
from tests.local.helpers import charges, copy_workspace, is_up, query

root_only = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def test_asking_whether_there_is_a_database_creates_nothing(workspace, tmp_path):
    assert has_database(workspace)
    assert not has_database(tmp_path / "new")
    assert not (tmp_path / "new").exists()


@pytest.mark.slow
def test_a_copy_has_its_own_ledger_and_says_so_once(workspace, tmp_path, caplog):
    with local_postgres(workspace) as original:
        copy = copy_workspace(workspace, tmp_path / "copy")
        with local_postgres(copy) as copied:
            query(copied.url, "INSERT INTO charges VALUES ('copy')")
            with local_postgres(copy) as again:
                assert charges(again.url) == ["copy", "first"]
        assert charges(original.url) == ["first"]
    (notice,) = caplog.messages
    assert f"moved or copied from {workspace}" in notice


@pytest.mark.slow
def test_a_move_takes_the_ledger_and_a_new_workspace_in_its_place_gets_none(workspace, tmp_path):
    moved = tmp_path / "moved"
    with local_postgres(workspace) as old:
        workspace.rename(moved)
        assert not has_database(workspace)
        with local_postgres(moved) as followed:
            assert charges(followed.url) == ["first"]
        with local_postgres(workspace) as new:
            assert query(new.url, "SELECT to_regclass('charges')") == [None]
            with pytest.raises(SettlementError, match="moved or deleted"):
                old.restart()
    assert not is_up(old.url)


def test_a_recreated_workspace_does_not_inherit_the_server_of_a_deleted_one(workspace, pristine):
    token = workspace / ".settlement/socket-token"
    with local_postgres(workspace) as deleted:
        # A disk may give a copy the inode of a deleted file that nobody has open. Make it so.
        same_inode = token.rename(workspace.parent / "token")
        shutil.rmtree(workspace)
        copy_workspace(pristine, workspace)
        same_inode.replace(token)
        with local_postgres(workspace) as recreated:
            assert recreated.url != deleted.url
            assert charges(recreated.url) == ["first"]
    assert not is_up(deleted.url)


def test_lost_data_is_never_replaced_by_an_empty_ledger(workspace):
    shutil.rmtree(workspace / ".settlement/postgres")
    assert has_database(workspace)
    with pytest.raises(SettlementError, match="missing or damaged"), local_postgres(workspace):
        pass


def test_a_server_that_cannot_start_says_why(workspace):
    (workspace / ".settlement/postgres/global/pg_control").write_bytes(bytes(8192))
    with (
        pytest.raises(SettlementError, match=r"(?s)did not start.*FATAL"),
        local_postgres(workspace),
    ):
        pass


def test_git_neither_commits_the_books_nor_cleans_them_away(workspace):
    def git(*arguments):
        done = subprocess.run(["git", *arguments], cwd=workspace, check=True, capture_output=True)
        return done.stdout.decode()

    shutil.rmtree(workspace / ".settlement/.git")  # As an earlier release left it.
    (workspace / ".gitignore").write_text(".env")
    run_in(workspace, "SELECT 1")
    git("init")
    git("add", "--all")
    (workspace / ".env").touch()
    assert (git("ls-files"), git("clean", "-xfd")) == (".gitignore\n", "Removing .env\n")
    assert run_in(workspace, "TABLE charges") == ["first"]
    assert (workspace / ".gitignore").read_text() == ".env\n.settlement/\n"


@root_only
def test_roots_books_are_out_of_every_other_accounts_reach(workspace, as_user):
    nobody = pwd.getpwnam("nobody")
    Account(nobody.pw_uid, nobody.pw_gid).own(workspace / ".settlement/postgres")  # As released.
    with local_postgres(workspace) as server:
        (pid,) = query(server.url, "SELECT pid FROM pg_stat_activity WHERE backend_type ~ 'check'")
        assert Path(f"/proc/{pid}").stat().st_uid not in {user.pw_uid for user in pwd.getpwall()}
        with pytest.raises(psycopg.OperationalError, match="Permission denied"):
            as_user(query, server.url, "TABLE charges")
        with pytest.raises(PermissionError):
            as_user(os.listdir, f"/proc/{pid}/cwd")


@root_only
def test_root_runs_it_unprivileged_inside_a_private_folder(workspace):
    workspace.chmod(0o700)
    before = [(path.stat().st_mode, path.stat().st_uid) for path in (workspace, workspace.parent)]
    with local_postgres(workspace) as server:
        (pid,) = query(server.url, "SELECT pid FROM pg_stat_activity WHERE backend_type ~ 'check'")
        assert Path(f"/proc/{pid}").stat().st_uid != 0
        assert server.data_directory.is_relative_to(workspace)
    after = [(path.stat().st_mode, path.stat().st_uid) for path in (workspace, workspace.parent)]
    assert after == before


def drop_privileges():
    if os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        os.setgroups([])
        os.setgid(nobody.pw_gid)
        os.setuid(nobody.pw_uid)


@pytest.fixture
def as_user(pristine):
    """Call a function as an ordinary user: in a fork, as root's Python may be out of reach."""
    fork = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(1, fork, initializer=drop_privileges) as process:
        yield lambda function, *arguments: process.submit(function, *arguments).result()


@pytest.fixture
def home(as_user):
    home = Path(as_user(tempfile.mkdtemp, "", "home-", "/tmp"))
    yield home
    shutil.rmtree(home)


def run_in(workspace, statement):
    with local_postgres(workspace) as server:
        return query(server.url, statement)


@pytest.mark.slow
def test_an_ordinary_user_with_a_long_and_awkward_path(as_user, home):
    workspace = home / 'Müller\'s "March", 100% $HOME & more' / ("long " * 40)
    as_user(run_in, workspace, "CREATE TABLE charges AS SELECT '₹' AS account")
    as_user(backup, workspace, home / "march.dump")
    # When the tests run as root, this is someone trying sudo. It must not lock the owner out.
    restore(workspace, home / "march.dump")
    assert as_user(run_in, workspace, "TABLE charges") == ["₹"]
    as_user(discard, workspace)
    assert [path.name for path in workspace.iterdir()] == [".gitignore"]


def test_a_workspace_that_cannot_be_written_says_so(as_user, home):
    home.chmod(0o500)
    with pytest.raises(SettlementError, match=r"Permission denied.*writable disk"):
        as_user(run_in, home, "SELECT 1")
