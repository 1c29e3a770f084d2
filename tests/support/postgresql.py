"""A throw-away PostgreSQL server, on a socket in a scratch folder."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import psutil
import psycopg

from tests.support.daemon import PATIENCE, wait_until

PASSWORD = "s3cr3t-w0rd"


def find_programs():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = found[-1] if found else shutil.which("initdb")
    return initdb and Path(initdb).parent


class Server:
    """Its databases belong to `haizea`, who is no superuser."""

    def __init__(self):
        self._programs = find_programs()
        assert self._programs, "PostgreSQL is not installed: run tests/postgresql/install"
        self.folder = Path(tempfile.mkdtemp(prefix="haizea-pg-"))  # a socket's path must be short
        self._numbers = count(1)
        self._options = {"cwd": self.folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # which PostgreSQL refuses to run as
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        settings = [
            "-U",
            "admin",
            "-A",
            "password",
            "--pwfile=password",
            "-E",
            "UTF8",
            "--locale=C",
            "--no-sync",
        ]
        subprocess.run([self._programs / "initdb", "-D", "data", *settings], check=True, **self._options)
        self.start()
        self.sql(f"CREATE ROLE haizea LOGIN PASSWORD '{PASSWORD}'")

    def url(self, database, user="haizea"):
        return f"postgresql://{user}:{PASSWORD}@/{database}?host={self.folder}&port=5432"

    def new_database(self):
        name = f"site{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name} OWNER haizea")
        return self.url(name)

    def sql(self, statement):
        with psycopg.connect(self.url("postgres", "admin"), autocommit=True) as connection:
            connection.execute(statement)

    def start(self):
        settings = ["-k", self.folder, "-p", "5432", "-c", "listen_addresses=", "-c", "fsync=off"]
        with (self.folder / "log").open("a") as log:
            command = [self._programs / "postgres", "-D", "data", *settings]
            self._process = subprocess.Popen(command, stderr=log, **self._options)

        def answers():
            assert self._process.poll() is None, (self.folder / "log").read_text()
            with suppress(psycopg.OperationalError):
                self.sql("SELECT 1")
                return True

        wait_until(answers, "PostgreSQL to start")

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait(PATIENCE)

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        self._signal_all(signal.SIGSTOP)
        try:
            yield
        finally:
            self._signal_all(signal.SIGCONT)

    def _signal_all(self, how):
        self._process.send_signal(how)
        for child in psutil.Process(self._process.pid).children():
            with suppress(psutil.NoSuchProcess):
                child.send_signal(how)
