"""Driving either version of fleet from outside: its command, its installer, its hook, and a webhook's far end."""

import json
import os
import platform
import secrets
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from pymongo import MongoClient

HERE = Path(__file__).parent
CHECKOUT = HERE.parent.parent
RELEASED_COMMIT = "19c4145"
CPU = "arm64" if platform.machine() in ("arm64", "aarch64") else "x86_64"
THIS_TARGET = f"{'macos' if sys.platform == 'darwin' else 'linux'}-{CPU}"
# Under a sandbox machine's root.
HOOKS_FILE, CODE, STATE = "etc/cursor/hooks.json", "opt/cursor-fleet", "var/lib/cursor-fleet"


def unpack_released(folder):
    """Whether the history has the released commit, whose files are then in `folder`."""
    archive = subprocess.run(["git", "archive", RELEASED_COMMIT], cwd=CHECKOUT, capture_output=True)
    if archive.returncode == 0:
        folder.mkdir(exist_ok=True)
        subprocess.run(["tar", "-xf", "-"], input=archive.stdout, cwd=folder, check=True)
    return archive.returncode == 0


class Workstation:
    """The `fleet` command of the code in `source`, run in `folder`. Its keyring is keyring.json there."""

    def __init__(self, folder, source=CHECKOUT):
        self.folder = folder
        self.env = {name: value for name, value in os.environ.items() if name != "FLEET_LOGGER_URI"}
        self.env |= {
            "PYTHONPATH": os.pathsep.join([str(source), str(HERE)]),
            "PYTHON_KEYRING_BACKEND": "file_keyring.FileKeyring",
            "TEST_KEYRING_FILE": str(folder / "keyring.json"),
            "TZ": "UTC",
        }

    def run(self, *arguments, stdin="", status=0):
        """With no terminal, so that a prompt reads stdin. With `status` None, any will do."""
        done = subprocess.run(
            [sys.executable, "-P", "-m", "fleet", *map(str, arguments)],
            cwd=self.folder,
            env=self.env,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            start_new_session=True,
        )
        assert status in (None, done.returncode), done.stdout + done.stderr
        return done

    def outcome(self, *arguments, stdin="", status=None):
        """The exit status, and what it prints with --json."""
        done = self.run(*arguments, "--json", stdin=stdin, status=status)
        assert done.stdout or done.returncode == 0, done.stderr
        is_lines = arguments[0] == "events"
        printed = [json.loads(line) for line in done.stdout.splitlines()] if is_lines else json.loads(done.stdout)
        return {"status": done.returncode, "printed": printed}

    def json(self, *arguments, stdin="", status=0):
        return self.outcome(*arguments, stdin=stdin, status=status)["printed"]

    def push(self, *arguments, **options):
        """The hosts of a deploy or rollback, by name. A busy machine must not fail a probe."""
        return {host["host"]: host for host in self.json(*arguments, "--probe-timeout", "3m", **options)["hosts"]}

    def records(self, *filters):
        return self.json("events", "--limit", "0", "--probes", *filters)


def first_admin_uri(server):
    """A new mongod lets a client on loopback create one user."""
    password = secrets.token_hex(16)
    with MongoClient(server.host) as client:
        client.admin.command("createUser", "admin", pwd=password, roles=["root"])
    return f"mongodb://admin:{password}@{server.host}/"


def launch(runtime, *arguments, stdin=""):
    command = [runtime / "bin/python3", "-I", runtime / "launch.py", *arguments]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout


def ask_installer(root, action, runtime=None, **fields):
    request = {"format": 1, "action": action, "platform": "sandbox", "scope": "enterprise", "root": str(root)}
    answer = json.loads(launch(runtime or root / CODE / "current", "installer", stdin=json.dumps(request | fields)))
    assert "failure" not in answer and not answer.get("needs_credential"), answer
    return answer


def run_entry(entry, payload, **options):
    """The reply of one entry of a hooks.json. A command in `payload` is only ever shown to the hook."""
    stdin = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    options = {"env": {}, "input": stdin, "stdout": subprocess.PIPE, "check": True} | options
    return json.loads(subprocess.run(["/bin/sh", "-c", entry["command"]], **options).stdout)


@contextmanager
def webhook_receiver():
    """Yields its host and port, and a list that gains the Authorization header and the body of each post."""
    posts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            posts.append({"authorization": self.headers["Authorization"], "body": body})
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"127.0.0.1:{server.server_port}", posts
        finally:
            server.shutdown()
