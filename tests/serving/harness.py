"""Runs `durable-execution serve` as a user would. It needs no other fixture, so it suits any scope."""

import json
import os
import select
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import boto3
import botocore.session
from botocore.config import Config

PATIENCE_SECONDS = 60


def environment(extra=None):
    """This process's variables, without any that could lead beyond loopback."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith("AWS_") and not k.lower().endswith("_proxy")}
    return {**kept, "AWS_EC2_METADATA_DISABLED": "true", **{k: str(v) for k, v in (extra or {}).items()}}


def command(*args):
    return [sys.executable, "-m", "durable_execution.cli", "serve", *map(str, args)]


def eventually(check, seconds=PATIENCE_SECONDS):
    """Polls another process until `check()` gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, f"still {found!r} after {seconds} s"
        time.sleep(0.02)
    return found


class Server:
    """`env` adds to the server's environment, which its workers inherit."""

    def __init__(self, *args, cwd=None, db=None, env=None):
        self._args = [*args, *(["--db", db] if db else [])]
        self._cwd = cwd
        self._env = environment(env)
        self._clients = {}
        self.process = None
        self.url = None

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "output")
        try:
            self._start(0)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for client in self._clients.values():
            client.close()
        try:
            self.stop()
        finally:
            self.kill()
            self._last_output = self.output()
            self._log = None
            self._folder.cleanup()

    @property
    def pid(self):
        return self.process.pid

    def client(self, service="lambda"):
        """A shared boto3 client. It does not retry, as that would hide the server's errors."""
        if service not in self._clients:
            core = botocore.session.Session(session_vars={"profile": (None, None, None, None)})
            core.set_config_variable("config_file", os.devnull)
            core.set_config_variable("credentials_file", os.devnull)
            session = boto3.Session("testing", "testing", region_name="us-east-1", botocore_session=core)
            config = Config(proxies={}, retries={"total_max_attempts": 1}, max_pool_connections=64)
            self._clients[service] = session.client(service, endpoint_url=self.url, config=config)
        return self._clients[service]

    def kill(self):
        """SIGKILL."""
        if self.process:
            self.process.kill()
            self.process.wait()

    def stop(self):
        """SIGTERM. Returns the exit code."""
        if self.process:
            self.process.terminate()
            return self.process.wait(PATIENCE_SECONDS)
        return None

    def restart(self):
        """Kills the server if it is alive, and starts one with the same port and database."""
        self.kill()
        self._start(urlsplit(self.url).port)

    def output(self):
        """All that the server has written for the terminal, over every restart."""
        return self._log.read_text(errors="replace") if self._log else self._last_output

    def _start(self, port):
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                command("--port", port, "--json", *self._args),
                cwd=self._cwd,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        with self.process.stdout as out:
            line = out.readline() if select.select([out], [], [], PATIENCE_SECONDS)[0] else b""
        assert line, f"The server did not start:\n{self.output()}"
        self.url = json.loads(line)["url"]
