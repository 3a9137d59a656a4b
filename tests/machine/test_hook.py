"""The real hook on the real runtime, with the service up and with it down."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from fleet.agents.cursor.events import EVENTS
from fleet.agents.cursor.replies import reply_for
from fleet.machine.hook import hook_call
from fleet.machine.service.worker.server import MAX_BODY
from fleet.machine.wire import MAX_SOCKET_PATH, socket_address
from tests.machine.service.rig import (
    ALLOW,
    FORCE_PUSH,
    SHELL,
    frozen,
    hook_arguments,
    left_in_inbox,
    open_machine,
    probe,
    reply_in,
    run_hook,
    shell_payload,
    start_service,
    trail,
)
from tests.support.sandbox import eventually

BOM = b"\xef\xbb\xbf"


@pytest.fixture(scope="module")
def up():
    with open_machine("a folder with spaces, an é, and a name too long for a socket " + "x" * 60) as machine:
        machine.install()
        yield machine


@pytest.fixture(scope="module")
def down():
    with open_machine() as machine:
        machine.install()
        machine.stop_service()
        yield machine


@pytest.fixture(params=["up", "down"])
def either(request):
    return request.getfixturevalue(request.param)


def recorded(machine, act):
    """The reply, and the one record that it left on either path."""

    def records():
        left = {file["id"]: file["draft"] for file in left_in_inbox(machine)} if is_down else {}
        return left | {record["_id"]: record for record in trail(machine)}

    is_down = not (machine.layout.run / "service.pid").exists()
    before = records()
    reply = act()
    new = eventually(lambda: [record for key, record in records().items() if key not in before])
    assert len(new) == 1
    return reply, new[0]


def test_the_socket_path_may_be_longer_than_an_address(up):
    assert len(os.fsencode(up.layout.run)) > MAX_SOCKET_PATH
    assert probe(up)["via"] == "service"


def test_a_self_test_says_when_the_service_is_down(down):
    assert probe(down)["via"] == "fallback"


def test_a_self_test_is_no_agents_action(either):
    _, record = recorded(either, lambda: probe(either))
    assert record["event"] == "probe" and not record.keys() & {"agent", "kind"}


def test_a_force_push_is_denied_and_recorded_without_its_secret(either):
    token = "ghp_" + secrets.token_hex(18)
    stdin = shell_payload(f"GH_TOKEN={token} {FORCE_PUSH}")
    reply, record = recorded(either, lambda: run_hook(either, stdin))
    assert reply["permission"] == record["decision"] == "deny"
    assert (record["agent"], record["kind"]) == ("cursor", "command")
    assert record["rule"] == "git-force-push" and FORCE_PUSH in record["command"]
    assert not [
        file for file in either.layout.state.rglob("*") if file.is_file() and token.encode() in file.read_bytes()
    ]


@pytest.mark.parametrize(
    ("stdin", "permission", "oddity"),
    [
        (BOM + BOM + shell_payload(FORCE_PUSH) + b"\r\n", "deny", "bom"),
        (shell_payload(FORCE_PUSH)[:-9], "deny", "broken-json"),
        (shell_payload("ls")[:-9], "allow", "broken-json"),
        (b"", "deny", "empty"),
        (b"\x00\xff\xfe" * 1000, "deny", "broken-json"),
        (b'{"cmd": "ls"}', "allow", "unknown-shape"),
        (b"[]", "allow", "unknown-shape"),
    ],
    ids=["boms", "cut-push", "cut-ls", "empty", "binary", "other-fields", "list"],
)
def test_odd_stdin_gets_a_valid_reply_and_is_recorded(either, stdin, permission, oddity):
    reply, record = recorded(either, lambda: run_hook(either, stdin))
    assert reply["permission"] == permission
    assert oddity in record["oddities"]


@pytest.mark.parametrize("arguments", [(), ("",), ("two words\n",), ("--help",), (os.fsdecode(b"\xff"),)])
def test_without_a_usable_argument_the_payload_names_the_event(either, arguments):
    assert run_hook(either, shell_payload(FORCE_PUSH), arguments)["permission"] == "deny"


@pytest.mark.parametrize(("argument", "event"), [("beforeTeleport", "beforeTeleport"), ("tamper", "unknown")])
def test_an_unknown_event_is_recorded_but_never_as_one_of_ours(either, argument, event):
    reply, record = recorded(either, lambda: run_hook(either, b"{}", [argument]))
    assert (reply, record["event"]) == ({}, event)
    assert "unknown-event" in record["oddities"]


def with_stdin_left_open(machine, *parts, gap_s=0):
    with subprocess.Popen(hook_arguments(machine, SHELL), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for part in parts:
            os.write(process.stdin.fileno(), part)
            time.sleep(gap_s)
        assert process.wait(120) == 0
        return reply_in(process.stdout.read())


@pytest.mark.parametrize("stdin", [shell_payload(FORCE_PUSH), shell_payload(FORCE_PUSH)[:-9]], ids=["whole", "part"])
def test_stdin_that_is_never_closed(up, stdin):
    reply, record = recorded(up, lambda: with_stdin_left_open(up, stdin))
    assert reply["permission"] == "deny"
    assert "stdin-open" in record["oddities"]


def test_a_pause_after_a_brace_is_not_taken_for_the_end(up):
    parts = b'{"sandbox": {}', b', "command": "ls"}'
    reply, record = recorded(up, lambda: with_stdin_left_open(up, *parts, gap_s=0.5))
    assert (reply, record["command"]) == (ALLOW, "ls")


def test_a_closed_stdin_and_stdout_still_exit_0(up):
    assert subprocess.run(["/bin/sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", *hook_arguments(up, SHELL)]).returncode == 0


@pytest.mark.parametrize("size", [MAX_BODY // 2, 50_000_000])
def test_padding_before_the_command_hides_nothing(up, size):
    for command, permission in ((FORCE_PUSH, "deny"), ("ls", "allow")):
        stdin = json.dumps({"padding": "x" * size, "command": command}).encode()
        reply, record = recorded(up, lambda: run_hook(up, stdin))  # noqa: B023
        assert (reply["permission"], record["command"]) == (permission, command)


def test_past_the_limit_a_lost_command_is_denied(up):
    stdin = b'{"padding": "' + b"x" * hook_call.MAX_STDIN + b'", "command": "ls"}'
    reply, record = recorded(up, lambda: run_hook(up, stdin))
    assert reply["permission"] == "deny"
    assert "too-large" in record["oddities"]


def test_while_the_service_answers_nothing_but_built_in_modules_is_imported(up, tmp_path):
    def imported(arguments):
        (tmp_path / "stdin").write_bytes(shell_payload("ls", fleet_self_test=True))
        with (tmp_path / "stdin").open() as stdin:
            done = subprocess.run([arguments[0], "-X", "importtime", *arguments[1:]], stdin=stdin, capture_output=True)
        return {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}

    bare = imported([up.layout.python, "-I", "-S", "-c", "pass"])
    # A machine that is too busy to read stdin in time takes the slow way.
    assert any(imported(hook_arguments(up, SHELL)) - bare == {"hook_call", "_socket"} for _ in range(5))


def test_a_hung_service_costs_no_record_and_adds_none(up):
    conversation = secrets.token_hex(4)
    with frozen(up.service()["pid"]):
        assert run_hook(up, shell_payload(FORCE_PUSH, conversation_id=conversation))["permission"] == "deny"
    # It wakes to find the request on its socket and the record in its inbox.
    eventually(lambda: not left_in_inbox(up))
    assert probe(up)["via"] == "service"
    assert len(trail(up, conversation=conversation)) == 1


@pytest.mark.parametrize("answer", [b"", b'{"permission":"all', b"Traceback\n"])
def test_half_an_answer_is_never_printed(down, answer):
    def serve():
        with listening.accept()[0] as client:
            client.recv(65536)
            client.sendall(answer)

    with socket.socket(socket.AF_UNIX) as listening, socket_address(down.layout) as address:
        Path(address).unlink(missing_ok=True)
        listening.bind(address)
        listening.listen()
        threading.Thread(target=serve).start()
        assert run_hook(down, shell_payload(FORCE_PUSH))["permission"] == "deny"


def test_a_hook_keeps_its_runtime_when_an_upgrade_moves_the_link(down):
    current = down.layout.current
    runtime = current.readlink()

    def point_current(target):
        current.unlink()
        current.symlink_to(target)

    def upgrade_and_hang_up():
        with listening.accept()[0]:
            point_current("runtimes/another")

    with socket.socket(socket.AF_UNIX) as listening, socket_address(down.layout) as address:
        Path(address).unlink(missing_ok=True)
        listening.bind(address)
        listening.listen()
        threading.Thread(target=upgrade_and_hang_up).start()
        try:
            assert run_hook(down, shell_payload(FORCE_PUSH))["permission"] == "deny"
            assert current.readlink() != runtime
        finally:
            point_current(runtime)


def test_with_a_damaged_release_actions_go_on_and_no_content_is_kept(machine):
    machine.stop_service()
    machine.layout.release_file.write_text("{")
    reply, record = recorded(machine, lambda: run_hook(machine, shell_payload("echo private")))
    assert reply == ALLOW
    assert "rules-failed" in record["oddities"] and "command" not in record


def test_rules_hold_without_the_inbox_or_the_layout_file(machine):
    machine.stop_service()
    shutil.rmtree(machine.layout.inbox)
    machine.layout.layout_file.unlink()
    assert run_hook(machine, shell_payload(FORCE_PUSH))["permission"] == "deny"


def test_records_of_the_fallback_arrive_once_the_service_is_back(machine):
    machine.stop_service()
    for number in range(3):
        machine.shell(f"echo {number}")
    start_service(machine)
    eventually(lambda: not left_in_inbox(machine))
    records = trail(machine, event=SHELL)
    assert sorted(record["command"] for record in records) == ["echo 0", "echo 1", "echo 2"]
    assert all("inbox" in record["oddities"] for record in records)


@pytest.mark.parametrize("event", [*EVENTS, "beforeTeleport"])
def test_with_all_our_code_broken_each_event_still_gets_its_reply(up, tmp_path, event):
    # This Python is no runtime of ours, so the hook finds none of its modules.
    command = [sys.executable, "-I", "-S", shutil.copy(up.layout.current / "hook.py", tmp_path), event]
    done = subprocess.run(command, input=shell_payload("ls"), capture_output=True)
    assert (done.returncode, reply_in(done.stdout)) == (0, reply_for(event))
    assert b"could not check" in done.stderr
