"""URLs that name more than the one server: a replica too, or a pooler in its place."""

import subprocess
from contextlib import closing, suppress
from copy import copy
from xmlrpc.client import Fault

import pytest

from haizea_rm.model.errors import InputError
from haizea_rm.model.settings.database import DatabaseUrl
from haizea_rm.store.backups import back_up
from haizea_rm.store.database.postgresql import prepare_database
from tests.support.commands import shell
from tests.support.daemon import PATIENCE, wait_until
from tests.support.postgresql import PASSWORD, Server

LATER = {"start": "+2h", "duration": "1h"}


@pytest.fixture
def pair():
    """A primary, its streaming replica, and a database's name."""
    with closing(Server()) as primary:
        primary.new_database()
        replica = copy(primary)
        replica.folder = primary.folder / "replica"
        replica._options = primary._options | {"cwd": replica.folder}
        copying = [primary._programs / "pg_basebackup", "-RN", "-cfast", "-Dreplica/data"]
        subprocess.run([*copying, "-d", primary.url("postgres", "admin")], check=True, **primary._options)
        replica.start()
        with closing(replica):
            yield primary, replica, "site1"


def test_the_daemon_keeps_to_the_primary(pair, start_daemon, tmp_path):
    primary, replica, name = pair
    url = f"postgresql://haizea:{PASSWORD}@/{name}?host={primary.folder},{replica.folder}&port=5432"
    daemon = start_daemon({"state": url})

    def booked():
        with suppress(Fault):
            return daemon.rpc.create_lease(LATER)

    assert booked() == 1
    assert "none is synchronous" in shell(f"haizea check -c {daemon.config_path}").stdout
    with primary.stopped():
        wait_until(lambda: daemon.health() == "failing")
        assert not booked()
        assert back_up(DatabaseUrl(replica.url(name)), tmp_path / "backup.db") == []
    assert wait_until(booked) == 2
    primary.stop()
    replica.sql("SELECT pg_promote()")
    assert daemon.rpc.get_lease(wait_until(booked))["state_name"] == "Scheduled"
    primary.start()


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_a_pooler_is_refused_if_it_shares_sessions(server, mode):
    url, folder = server.new_database(), server.folder
    (folder / "users").write_text(f'"haizea" "{PASSWORD}"\n')
    (folder / "pooler.ini").write_text(
        f"[databases]\n* = host={folder} port=5432\n[pgbouncer]\nunix_socket_dir = {folder}\n"
        f"listen_port = 6432\nauth_type = plain\nauth_file = users\npool_mode = {mode}\n"
    )
    for name in "users", "pooler.ini":
        (folder / name).chmod(0o644)
    pooler = subprocess.Popen(["/usr/sbin/pgbouncer", "--quiet", "pooler.ini"], **server._options)
    try:
        wait_until((folder / ".s.PGSQL.6432").exists)
        pooled = DatabaseUrl(url.replace("port=5432", "port=6432"))
        if mode == "session":
            prepare_database(pooled)
        else:
            with pytest.raises(InputError, match="a pooler shares its sessions"):
                prepare_database(pooled)
    finally:
        pooler.terminate()
        pooler.wait(PATIENCE)
