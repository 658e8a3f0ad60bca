"""Many processes, one server, and a kill of either."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest

from settlement.database.local import discard, has_database, local_postgres
from settlement.database.local.postmaster import Postmaster
from settlement.errors import SettlementError
from tests.local.helpers import (
    charges,
    is_up,
    query,
    server_pid,
    socket_directory,
    url_of,
    wait_until,
)

SPIN = b"DO $$ BEGIN WHILE now() + '90s' > clock_timestamp() LOOP END LOOP; END $$"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")


def test_the_server_is_private_and_durable(workspace):
    expected = {"listen_addresses": "", "fsync": "on", "server_encoding": "UTF8"}
    expected |= {"max_connections": "200", "is_superuser": "on"}
    with local_postgres(workspace) as server:
        assert {name: query(server.url, f"SHOW {name}")[0] for name in expected} == expected
        assert socket_directory(server.url).stat().st_mode & 0o777 == 0o700
        assert (server.bin_directory / "pg_dump").exists()
    assert not is_up(server.url)
    assert not socket_directory(server.url).exists()
    assert (workspace / ".settlement/.gitignore").read_text() == "*\n"


@pytest.mark.slow
def test_racers_after_a_killed_first_start_share_a_server_until_the_last_leaves(workspace, clients):
    discard(workspace)
    killed = clients.start()
    wait_until((workspace / ".settlement/postgres.unfinished/PG_VERSION").exists)
    killed.kill()
    assert not has_database(workspace)

    racers = [clients.start() for _ in range(4)]
    (url,) = {url_of(racer) for racer in racers}
    for racer in racers[2:]:
        racer.communicate("\n")
    assert is_up(url)

    for racer in racers[:2]:
        print(file=racer.stdin, flush=True)
    assert [racer.wait() for racer in racers] == [0, 0, 0, 0]
    assert not is_up(url)


def test_a_killed_clients_server_is_adopted_then_stopped(workspace, clients):
    client = clients.start()
    url = url_of(client)
    pid = server_pid(workspace)
    client.kill()
    client.communicate(timeout=10)  # Would time out if the server held the client's pipes.

    with local_postgres(workspace) as server:
        assert (server.url, server_pid(workspace)) == (url, pid)
    assert not is_up(url)


def test_ctrl_c_does_not_reach_the_server(workspace, clients):
    client = clients.start()
    url = url_of(client)
    with local_postgres(workspace), psycopg.connect(url) as connection:
        assert os.getsid(server_pid(workspace)) != os.getsid(client.pid)
        os.killpg(client.pid, signal.SIGINT)
        assert client.wait() == 0
        assert connection.execute("SELECT 1").fetchone() == (1,)


@pytest.mark.slow
@linux_only
def test_a_killed_server_comes_back_although_a_busy_backend_outlived_it(workspace):
    with local_postgres(workspace) as server:
        query(server.url, "INSERT INTO charges VALUES ('second')")
        busy = psycopg.pq.PGconn.connect(server.url.encode())
        busy.send_query(SPIN)
        state = f"SELECT state FROM pg_stat_activity WHERE pid = {busy.backend_pid}"
        wait_until(lambda: query(server.url, state) == ["active"])
        os.kill(server_pid(workspace), signal.SIGKILL)
        wait_until(lambda: not is_up(server.url))

        server.ensure_running()

        assert charges(server.url) == ["first", "second"]
        assert busy.get_result().status == psycopg.pq.ExecStatus.FATAL_ERROR


def test_a_server_killed_while_it_starts_is_started_again(workspace, monkeypatch):
    launch = Postmaster._launch
    pid_file = workspace / ".settlement/postgres/postmaster.pid"

    def launch_and_kill_once(*arguments):
        monkeypatch.undo()
        log_start = launch(*arguments)
        wait_until(lambda: pid_file.exists() and pid_file.read_text())
        os.kill(server_pid(workspace), signal.SIGKILL)
        wait_until(lambda: not is_up(arguments[0].url))
        return log_start

    monkeypatch.setattr(Postmaster, "_launch", launch_and_kill_once)
    with local_postgres(workspace) as server:
        assert charges(server.url) == ["first"]


def test_a_pid_that_now_belongs_to_another_program_is_left_alone(workspace):
    data = workspace / ".settlement/postgres"
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=data) as bystander:
        (data / "postmaster.pid").write_text(f"{bystander.pid}\n{data}\n0\n5432\n\n\n0 0\nready\n")
        with local_postgres(workspace) as server:
            assert charges(server.url) == ["first"]
        assert bystander.poll() is None


@pytest.mark.slow
def test_restarts_drop_connections_and_keep_what_was_committed(workspace):
    log = workspace / ".settlement/postgres.log"
    with local_postgres(workspace) as server:
        for immediate in (False, True):
            connection = psycopg.connect(server.url, autocommit=True)
            connection.execute("INSERT INTO charges VALUES ('more')")
            server.restart(immediate)
            with pytest.raises(psycopg.OperationalError):
                connection.execute("SELECT 1")
            assert ("automatic recovery" in log.read_text()) == immediate
        assert charges(server.url) == ["first", "more", "more"]


@pytest.mark.slow
@linux_only
def test_a_socket_cleaned_out_of_tmp_is_put_back(workspace):
    with local_postgres(workspace) as server:
        shutil.rmtree(socket_directory(server.url))
        server.ensure_running()
        assert charges(server.url) == ["first"]


def test_discard_refuses_while_in_use_then_leaves_nothing(workspace, clients):
    client = clients.start()
    url = url_of(client)
    with pytest.raises(SettlementError, match="another command is using it"):
        discard(workspace)
    with psycopg.connect(url, autocommit=True) as connection:
        client.kill()
        client.wait()
        discard(workspace)
        with pytest.raises(psycopg.OperationalError):
            connection.execute("SELECT 1")
    assert [each.name for each in workspace.iterdir()] == [".gitignore"]
    assert not socket_directory(url).exists()


def test_importing_the_package_loads_nothing_heavy():
    script = "import sys, settlement.database.local; print(*sys.modules)"
    root = Path(__file__).parents[2]
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=root).split()
    assert {"rattler", "psycopg", "sqlalchemy"}.isdisjoint(loaded)
