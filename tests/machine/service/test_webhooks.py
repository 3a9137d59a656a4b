"""Reports to a real HTTP server on loopback."""

import json
import queue
import secrets
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import URLError

import pytest
import trustme
from msgspec.structs import replace

from fleet.formats.draft import Draft
from fleet.formats.release import Webhook
from fleet.machine.service.worker.webhooks import Sender, body_of, post, triggers_of
from fleet.machine.spool.pending import own_event
from tests.machine.service.rig import FORCE_PUSH, problems_of
from tests.support.sandbox import eventually, release_of


class Board(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Receiver)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received, self.statuses, self.may_answer = queue.Queue(), [], threading.Event()
        self.may_answer.set()

    def next(self):
        return self.received.get(timeout=120)


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.received.put((self.path, self.headers["Authorization"], json.loads(body or b"{}")))
        self.server.may_answer.wait()
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 204)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def board():
    with Board() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.may_answer.set()
        server.shutdown()


def webhook_to(url, **changes):
    return replace(Webhook(name="board", url=url, on=["stop"], format="json"), **changes)


def test_a_deny_is_reported_redacted_with_its_token_and_no_hook_waits_for_it(new_machine, board):
    machine, token, secret = new_machine(), secrets.token_hex(8), "ghp_" + secrets.token_hex(18)
    machine.install(release_of(webhooks=[webhook_to(board.url, on=["deny"], token="bearer")]), tokens={"board": token})
    board.may_answer.clear()
    board.statuses.append(403)
    machine.shell("ls")
    assert machine.shell(f"TOKEN={secret} {FORCE_PUSH}")["permission"] == "deny"
    _, authorization, record = board.next()
    # Not the self-test's force push either.
    assert (authorization, record["event"], record["rule"]) == (
        f"Bearer {token}",
        "beforeShellExecution",
        "git-force-push",
    )
    assert secret not in json.dumps(record)
    assert machine.shell(FORCE_PUSH + " --tags")["permission"] == "deny"
    board.statuses.append(403)
    board.may_answer.set()
    assert "403" in eventually(lambda: problems_of(machine).get("webhook"))


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_is_not_followed(board, status):
    board.statuses.append(status)
    assert post(webhook_to(board.url + "/{token}", token="url"), "T0/B1/a b", "", b"{}") == status
    assert board.next()[0] == "/T0/B1/a%20b"
    assert board.received.empty()


def test_a_passing_failure_is_tried_again_in_order(board):
    board.statuses.append(503)
    sender = Sender(webhook_to(board.url), lambda: None)
    for status in ("first", "second"):
        sender.offer(own_event(Draft(event="stop", status=status)), "machine")
    assert [board.next()[2]["status"] for _ in range(3)] == ["first", "first", "second"]


def test_a_failure_never_quotes_the_token():
    sender = Sender(webhook_to("http://127.0.0.1:1/ {token}", token="url"), lambda: None)
    sender.token = secrets.token_hex(8)
    sender.offer(own_event(Draft(event="stop")), "machine")
    assert sender.token not in eventually(lambda: sender.problem)
    sender.is_retired = True


def test_tls_is_verified_against_the_admins_authority_too(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with Board() as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        webhook = webhook_to(server.url.replace("http", "https"))
        with pytest.raises(URLError, match="CERTIFICATE_VERIFY_FAILED"):
            post(webhook, "", "", b"{}")
        assert post(webhook, "", authority.cert_pem.bytes().decode(), b"{}") == 204
        server.shutdown()


@pytest.mark.parametrize(
    ("draft", "triggers"),
    [
        ({"event": "stop", "decision": "allow"}, {"stop", "allow"}),
        ({"event": "preToolUse", "decision": "allow", "rule": "r"}, {"preToolUse", "monitor"}),
        ({"event": "preToolUse", "decision": "deny", "rule": "r"}, {"preToolUse", "deny"}),
    ],
)
def test_triggers(draft, triggers):
    assert triggers_of(own_event(Draft(**draft))) == triggers


def test_a_command_stays_text_in_a_chat():
    draft = {"event": "stop", "command": "` <!channel> @everyone\n<https://example.com|click>"}
    text = json.loads(body_of(own_event(Draft(**draft), "dev"), "machine", "text"))["text"]
    assert text.count("`") == 2 and not set("<>\n") & set(text) and "@everyone" not in text
