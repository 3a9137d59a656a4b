"""One run of Ansible, through ansible-runner, that serves every round of a command.

Starting Ansible and parsing the inventory cost more than a small wave does. So playbooks/round.yml asks us for its
hosts, round after round, and its action plugin asks what to do on each. The caller's thread answers.
"""

import contextlib
import json
import os
import queue
import signal
import socket
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from fleet.errors import FleetError, UsageError
from fleet.rollout.ansible.channel import SOCKET_VARIABLE
from fleet.rollout.ansible.command import (
    COMMAND,
    PLAYBOOK,
    Access,
    ansible_arguments,
    ansible_environment,
    startup_variables,
)

Message = dict[str, Any]
_STOP_TIMEOUT_S = 10


class AnsibleProcess:
    def __init__(self, folder: Path, scratch: Path, access: Access) -> None:
        self._folder, self._scratch, self._access = folder, scratch, access
        self._messages: queue.SimpleQueue[tuple[Message, socket.socket | None]] = queue.SimpleQueue()
        self._listener = socket.create_server(str(scratch / "socket"), family=socket.AF_UNIX, backlog=4096)
        self._passwords: dict[str, str] = {}
        self._output: deque[str] = deque(maxlen=30)
        self._inventory: Message = {}
        # The connection on which Ansible waits for its next round.
        self._waiting: socket.socket | None = None
        self._pid = 0
        self._arguments: Future[list[str] | None] = Future()
        self._closed = False
        threading.Thread(target=self._listen, daemon=True).start()
        self._start()

    def load(self, inventory: str, limit: str | None = None, forks: int = 1) -> None:
        """Give Ansible its command line, which it waits for after starting."""
        self._arguments.set_result(ansible_arguments(inventory, limit, forks, self._access))

    def inventory(self) -> tuple[list[str], dict[str, list[str]]]:
        """The hosts within the limit, and the members of every group."""
        if not self._inventory:
            self._await_round()
        return self._inventory["hosts"], self._inventory["groups"]

    def run_round(self, hosts: list[str], answer: Callable[[Message], object]) -> None:
        """Run the task on `hosts`. `answer` gets the action plugin's questions, and Ansible's own failures."""
        if hosts:
            _reply(self._await_round(), hosts)
            self._waiting = None
            while self._serve(answer) != "playbook_on_stats":
                pass

    def stop(self) -> None:
        """End Ansible. Its workers are in process groups of their own, so only Ansible can pass a signal on to them."""
        if self._waiting:
            _reply(self._waiting, None)
        elif self._pid and self._runner.is_alive():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGTERM)
        self._waiting, self._pid = None, 0

    def close(self, *, finished: bool) -> None:
        if finished and self._inventory and not self._waiting and self._pid:
            with contextlib.suppress(FleetError):
                self._await_round(restart=False)
        self._closed = True
        if not self._arguments.done():
            self._arguments.set_result(None)
        self.stop()
        # Wake the listener so that it closes the socket. A worker that still asks then gets an error, and exits.
        with socket.socket(socket.AF_UNIX) as wake:
            wake.connect_ex(self._listener.getsockname())
        while not self._messages.empty():
            if connection := self._messages.get()[1]:
                connection.close()
        self._runner.join(_STOP_TIMEOUT_S)

    def _start(self) -> None:
        import ansible_runner

        config = ansible_runner.RunnerConfig(
            str(self._scratch),
            playbook=PLAYBOOK,
            envvars={SOCKET_VARIABLE: self._listener.getsockname()},
            settings={"suppress_output_file": True, "pexpect_timeout": 0.05},
            fact_cache_type="memory",
            quiet=True,
        )
        config.prepare()
        self._environment = ansible_environment(config.env)
        config.command, config.cwd, config.env = list(COMMAND), str(self._folder), startup_variables(self._environment)
        runner = ansible_runner.Runner(config, event_handler=self._queue_event)
        self._runner = threading.Thread(target=self._run_ansible, args=[runner], daemon=True)
        self._runner.start()

    def _run_ansible(self, runner: Any) -> None:
        status = None
        try:
            _, status = runner.run()
        except Exception as error:  # Otherwise the caller's thread would wait for ever.
            self._output.append(f"[ERROR]: {error}")
        self._messages.put(({"question": "exited", "status": status}, None))

    def _queue_event(self, event: Message) -> bool:
        self._messages.put(({"question": "event", **event}, None))
        return False  # Keep no artifact.

    def _listen(self) -> None:
        with self._listener:
            while not self._closed:
                connection, _ = self._listener.accept()
                with connection.makefile("rb") as stream:
                    line = stream.readline()
                if self._closed or not line.endswith(b"\n"):
                    connection.close()
                elif (message := json.loads(line))["question"] == "started":
                    self._pid = message["pid"]
                    _reply(connection, self._environment)
                elif message["question"] == "arguments":
                    _reply(connection, self._arguments.result())
                else:
                    self._messages.put((message, connection))

    def _await_round(self, *, restart: bool = True) -> socket.socket:
        while not self._waiting:
            if self._serve(lambda _: None) == "exited":
                if not restart:
                    raise FleetError("Ansible has ended.")
                self._start()
        return self._waiting

    def _serve(self, answer: Callable[[Message], object]) -> str:
        """Handle the next message, and return its kind."""
        message, connection = self._messages.get()
        question: str = message["question"]
        if connection is None:
            return self._handle_exit(message) if question == "exited" else self._handle_event(message, answer)
        if question == "round":
            self._waiting = connection
            self._inventory = self._inventory or message
            return question
        with connection:
            if question == "password":
                if message["prompt"] not in self._passwords:
                    self._passwords[message["prompt"]] = self._access.ask_password(message["prompt"])
                _reply(connection, self._passwords[message["prompt"]])
            else:
                _reply(connection, answer(message))
        return question

    def _handle_event(self, event: Message, answer: Callable[[Message], object]) -> str:
        if text := event.get("stdout", "").replace("\r", "").strip("\n"):
            self._output.extend(text.split("\n"))
            if self._access.echo:
                self._access.echo(text)
        kind: str = event["event"]
        if kind in ("runner_on_failed", "runner_on_unreachable"):
            details = event["event_data"]
            answer({"question": "outcome", "host": details["host"], "error": str(details["res"].get("msg", text))})
        return kind

    def _handle_exit(self, message: Message) -> str:
        self._pid = 0
        if message["status"] == 0 and self._inventory:
            return "exited"
        lines = [line for line in self._output if line.strip()]
        first = next((n for n, line in enumerate(lines) if line.startswith(("[ERROR]", "[WARNING]", "ERROR"))), 0)
        output = "\n".join(lines[first:]) or f"It ended with status {message['status']}."
        if self._inventory:
            raise FleetError(f"Ansible stopped early:\n{output}", "Run the command again with -vvv.")
        raise UsageError(
            f"Ansible could not load the inventory's hosts:\n{output}",
            "Check the inventory, --limit and the Vault password; `ansible-inventory --graph` shows what Ansible sees.",
        )


def _reply(connection: socket.socket, value: object) -> None:
    # A worker that was stopped no longer listens.
    with connection, contextlib.suppress(OSError):
        connection.sendall(json.dumps(value).encode() + b"\n")
