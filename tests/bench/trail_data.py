"""A synthetic trail for benchmarks: really signed, at one steady rate, so that a larger one is only a longer one."""

import random
import secrets
from datetime import UTC, datetime, timedelta
from itertools import islice

from fleet.formats.draft import Draft
from fleet.formats.identity import load_signer, new_epoch, new_signing_key
from fleet.formats.record import milliseconds, moment_of, seal
from fleet.store.client.collections import EVENTS, MACHINES
from tests.support.trail import as_arrived

MACHINE_COUNT = 10_000
SESSION_RECORDS = 20
# 200,000 records span a week, and 2 million ten weeks.
SESSION_GAP = timedelta(days=7) / 10_000

_WORDS = ("add", "fix", "the", "test", "for", "parser", "when", "login", "cache", "fails", "slow", "api", "why")
_COMMANDS = ("git status", "pytest -q tests/test_{}.py", "npm run build -- --filter={}", "grep -rn {} src", "ls {}")


def new_fleet(count=MACHINE_COUNT):
    return [load_signer(new_signing_key(), new_epoch()) for _ in range(count)]


def session_drafts(number, chance):
    """One conversation: a prompt, commands, reads, edits, a response and a stop. One in 20 has a denial."""
    workspace = f"/home/user{number % MACHINE_COUNT}/src/project-{number % 200}"

    def uuid():
        return f"{chance.getrandbits(144):036x}"

    common = {"conversation": uuid(), "generation": uuid(), "workspace": workspace, "decision": "allow"}
    common |= {"email": f"user{number % MACHINE_COUNT}@example.com", "model": f"model-{number % 5}"}
    drafts = [{"event": "beforeSubmitPrompt", "text": " ".join(chance.choices(_WORDS, k=chance.randrange(5, 120)))}]
    for _ in range(4):
        shell = {"tool": "Shell", "command": chance.choice(_COMMANDS).format(chance.choice(_WORDS)), "cwd": workspace}
        result = {"exit_code": 0, "duration_ms": chance.randrange(9000), "sizes": {"output": chance.randrange(9000)}}
        drafts += [
            {"event": "beforeShellExecution", **shell},
            {"event": "postToolUse", **shell, **result, "tool_use_id": uuid()},
        ]
    paths = [f"{workspace}/src/{chance.choice(_WORDS)}/{chance.choice(_WORDS)}.py" for _ in range(5)]
    drafts += [{"event": "beforeReadFile", "tool": "Read", "path": path, "sizes": {"output": 4000}} for path in paths]
    for path in paths[:2]:
        edit = {"tool": "Write", "path": path, "sizes": {"edits": chance.randrange(3000)}}
        drafts += [{"event": "preToolUse", **edit, "tool_use_id": uuid()}, {"event": "afterFileEdit", **edit}]
    drafts.append({"event": "afterAgentResponse", "sizes": {"text": chance.randrange(3000)}})
    drafts.append({"event": "stop", "status": "completed", "tokens": {"input": chance.randrange(10**5), "output": 900}})
    if number % 20 == 0:
        hit = {"rule": "git-force-push", "rules": ["git-force-push"], "rule_action": "deny"}
        drafts[1] |= {"command": "git push --force", "decision": "deny", **hit}
    return [{**common, "cursor_version": "3.28.0", **draft} for draft in drafts]


def sealed_records(fleet, count):
    """Oldest first, and ending now. The newest are alike whatever the count."""
    now, sessions = datetime.now(UTC), count // SESSION_RECORDS
    for number in reversed(range(sessions)):
        place = number % len(fleet)
        first_seq = (sessions - 1 - number) // len(fleet) * SESSION_RECORDS + 1
        start_ms = milliseconds(now - number * SESSION_GAP) - 1000 * SESSION_RECORDS
        envelope = {"host": f"dev-{place:05}.example.com", "user": f"user{place}", "release": "0123456789ab"}
        for step, draft in enumerate(session_drafts(number, random.Random(number))):
            time_ms = start_ms + 1000 * step
            place_in_epoch = {"record_id": secrets.token_hex(16), "seq": first_seq + step, "time_ms": time_ms}
            yield time_ms, seal(fleet[place], Draft(**draft), **place_in_epoch, **envelope, scope="enterprise")


def bind_fleet(db, fleet):
    """As `machines.bind` would, in one write. They are dev-00000 and so on."""
    facts = {"groups": [], "os": "linux", "arch": "x86_64", "account": "", "state": "bound", "confirmed": True}
    db[MACHINES].insert_many(
        {"_id": signer.machine, "public_key": signer.public_key, "since": datetime.now(UTC), **facts}
        | {"label": f"dev-{place:05}", "host": f"dev-{place:05}.example.com"}
        for place, signer in enumerate(fleet)
    )


def fill_trail(db, fleet, count):
    """`count` records of these machines, bound,, each as if it had arrived when it was made."""
    bind_fleet(db, fleet)
    documents = (as_arrived(sealed, moment_of(time_ms)) for time_ms, sealed in sealed_records(fleet, count))
    while batch := list(islice(documents, 5000)):
        db[EVENTS].insert_many(batch, ordered=False, bypass_document_validation=True)
