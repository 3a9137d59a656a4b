"""Clients that misbehave, against a real service."""

import json
import socket
import subprocess
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest

from fleet.errors import FleetError
from fleet.machine.service.transport.interface import Peer
from fleet.machine.service.worker import server
from fleet.machine.service.worker.server import MAX_BODY, MAX_USER_CONNECTIONS
from fleet.machine.wire import Header, request_for, socket_address
from tests.machine.service.rig import (
    FORCE_PUSH,
    OTHER_UIDS,
    open_machine,
    probe,
    run_hook,
    shell_payload,
    trail,
)
from tests.support.sandbox import eventually


@pytest.fixture(scope="module")
def machine():
    with open_machine() as made:
        made.install()
        yield made


def connected(machine):
    client = socket.socket(socket.AF_UNIX)
    with socket_address(machine.layout) as address:
        client.connect(address)
    client.settimeout(120)
    return client


def is_closed_on(client):
    with suppress(ConnectionResetError):
        return client.recv(1) == b""
    return True


@pytest.mark.parametrize(
    "request_bytes",
    [
        b"fleet2 2 status\n{}",
        b"fleet1 -1 status\n",
        b"fleet1 1 status\n{}",
        b"fleet1 %d hook\n" % (MAX_BODY + 1),
        b"fleet1 2 hook not-an-id stop -\n{}",
        b"fleet1 2 note\n[[",
        b"\xff" * 1000,
    ],
)
def test_a_malformed_request_is_closed_and_harms_nothing(machine, request_bytes):
    with connected(machine) as client:
        client.sendall(request_bytes)
        assert is_closed_on(client)
    assert probe(machine)["via"] == "service"
    assert "Traceback" not in (machine.layout.private / "service.log").read_text()


def test_an_unknown_verb_and_a_bad_note_get_a_reason(machine):
    with pytest.raises(FleetError, match="does not know"):
        machine.service("dance")
    with pytest.raises(FleetError, match="exit_code"):
        machine.service("note", draft={"event": "pause", "exit_code": 2**70})
    with pytest.raises(FleetError, match="cannot be recorded"):
        machine.service("note", draft={"event": "pause"}, id="short")


def test_a_request_may_arrive_a_byte_at_a_time(machine):
    with connected(machine) as client:
        for byte in request_for("status", {}):
            client.send(bytes([byte]))
        assert "health" in json.loads(client.makefile().readline())


def test_stalled_clients_are_cut_off_and_their_users_hook_is_still_right(machine):
    with ExitStack() as stack:
        stalled = [stack.enter_context(connected(machine)) for _ in range(3 * MAX_USER_CONNECTIONS)]
        for client in stalled[::2]:
            with suppress(BrokenPipeError):
                client.send(b"fleet1 100 hook")
        assert run_hook(machine, shell_payload(FORCE_PUSH))["permission"] == "deny"
        assert all(map(is_closed_on, stalled))
    assert probe(machine)["via"] == "service"


@pytest.mark.root
def test_one_users_flood_does_not_turn_another_user_away(machine):
    import psutil

    worker = psutil.Process(machine.service()["pid"])
    with ExitStack() as stack:
        for _ in range(400):
            stack.enter_context(connected(machine))
        assert probe(machine, OTHER_UIDS[0])["via"] == "service"
        assert worker.num_threads() < 2 * MAX_USER_CONNECTIONS
    eventually(lambda: worker.num_threads() < 10)


@pytest.mark.root
def test_the_kernel_names_the_user_and_only_the_owner_gives_orders(machine):
    record = probe(machine, OTHER_UIDS[1])["record"]
    assert trail(machine, _id=record)[0]["user"] == str(OTHER_UIDS[1])
    ask = "from fleet.machine.client import *; from fleet.machine.layout import *; "
    ask += "ask_service(load_layout(Path(sys.argv[1])), sys.argv[2], 120, draft={'event': 'pause'})"
    for verb in ("status", "reload", "flush", "note"):
        command = [machine.layout.python, "-I", "-c", ask, machine.layout.code, verb]
        done = subprocess.run(command, user=OTHER_UIDS[1], cwd="/", capture_output=True, text=True)
        assert (done.returncode == 0) if verb == "status" else ("Only the install's owner" in done.stderr)


def test_after_a_slow_payload_only_that_users_large_ones_are_left_to_the_hook(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0, thread_time=lambda: sum(spent))
    spent = []

    def handle(peer, header, body):
        spent.append(2 * server.SLOW_S * (body == b"slow"))
        return b"{}"

    def ask(user, body):
        return service._answer(Peer(user, "", False), Header(len(body), "hook", []), body)

    monkeypatch.setattr(server, "time", clock)
    service, large = server.Server(None, handle), b"x" * (server.SMALL_BODY + 1)
    assert ask("slow", large) and ask("slow", b"slow")
    with pytest.raises(ConnectionRefusedError):
        ask("slow", large)
    assert ask("slow", b"small") and ask("other", large)
    clock.monotonic = lambda: server.BARRED_S
    assert ask("slow", large)
