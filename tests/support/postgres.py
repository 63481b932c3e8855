"""A real PostgreSQL in a temporary folder, on loopback. Benchmarks use it too."""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from itertools import count
from pathlib import Path

import psycopg

USER = "opmatrix"


def program(name):
    """The path of one of PostgreSQL's programs. Debian keeps the server's off the PATH."""
    folders = sorted(
        Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: float(path.parent.name)
    )
    found = shutil.which(name, path=folders[-1]) if folders else shutil.which(name)
    if not found:
        raise FileNotFoundError(f"these tests need PostgreSQL's {name}: apt install postgresql")
    return found


def _in_memory():
    """Where there is room for it. On some disks, removing a server's files takes seconds."""
    folder = Path("/dev/shm")
    roomy = os.access(folder, os.W_OK) and shutil.disk_usage(folder).free > 2**30
    return folder if roomy else None


class Postgres:
    """A server that runs for as long as the block does. `url` names its first database."""

    def __init__(self, *, durable=False):
        """Without `durable` it never syncs, which only a loss of power could tell."""
        self.password = secrets.token_hex(8)
        self._settings = (
            ["shared_buffers=128MB"] if durable else ["fsync=off", "shared_buffers=32MB"]
        )
        self._parent = None if durable else _in_memory()
        self._names = (f"lab{number}" for number in count())
        self._owner = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self._owner = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        self.process = None

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="opmatrix-postgres-", dir=self._parent))
        try:
            self._create()
            self.start()
            self.url = self.new_database()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def url_of(self, name):
        return f"postgresql://{USER}:{self.password}@127.0.0.1:{self.port}/{name}"

    def new_database(self, name=None):
        """The URL of a new, empty database."""
        name = name or next(self._names)
        with psycopg.connect(self.url_of("postgres"), autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name}")
        return self.url_of(name)

    def start(self):
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", *self._settings]
        words = [program("postgres"), "-D", "data", "-p", str(self.port)]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                words + [f"--{setting}" for setting in settings],
                cwd=self.folder,
                stdout=log,
                stderr=log,
                **self._owner,
            )
        while True:
            try:
                return psycopg.connect(self.url_of("postgres")).close()
            except psycopg.OperationalError:
                assert self.process.poll() is None, (self.folder / "log").read_text()
                time.sleep(0.05)

    def stop(self):
        """In immediate mode, as in a crash: connections break, and the next start recovers."""
        if self.process:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def _create(self):
        (self.folder / "password").write_text(self.password)
        if self._owner:
            for path in (self.folder, self.folder / "password"):
                os.chown(path, self._owner["user"], self._owner["group"])
        options = ["--auth=scram-sha-256", "--pwfile=password", "--encoding=UTF8", "--no-locale"]
        subprocess.run(
            [program("initdb"), "-D", "data", "-U", USER, "--no-sync", *options],
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
            check=True,
            **self._owner,
        )
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
