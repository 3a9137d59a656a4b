"""How v1/ was made: the released commit runs a small office, and what it stored and printed is kept. See README.md."""

import json
import re
import shutil
import socket
import stat
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
from bson import json_util
from pymongo import MongoClient

from tests.released.driving import (
    CODE,
    HOOKS_FILE,
    STATE,
    THIS_TARGET,
    Workstation,
    ask_installer,
    first_admin_uri,
    launch,
    run_entry,
    unpack_released,
    webhook_receiver,
)
from tests.released.frozen import DATABASE, READINGS, V1, logger_definitions, read, restored_office, without
from tests.support.clusters import Server
from tests.support.sandbox import eventually

SCRATCH = Path("/tmp/fleet-v1")
SOURCE, OFFICE, MACHINES = SCRATCH / "source", SCRATCH / "office", SCRATCH / "machines"
HOSTS = ("laptop", "desktop", "spare", "stolen", "gone")
COMMON = {
    "conversation_id": "first-conversation",
    "generation_id": "first-generation",
    "model": "example-model",
    "cursor_version": "3.18.25",
    "workspace_roots": ["/home/dev/shop"],
    "user_email": "dev@example.com",
}
FILE = {"file_path": "/home/dev/shop/app.py"}
EDIT = {**FILE, "edits": [{"old_string": "a = 1", "new_string": "a = 2"}]}
MCP = {"mcp_server_name": "tracker", "tool_name": "create_issue", "tool_input": '{"title": "Café"}'}
SHELL = {"tool_name": "Shell", "tool_input": {"command": "make test"}, "tool_use_id": "use-1"}
SUBAGENT = {"subagent_id": "sub-1", "subagent_type": "explore", "parent_conversation_id": "first-conversation"}
TOKENS = {"input_tokens": 100, "output_tokens": 20, "cache_read_tokens": 2**33, "cache_write_tokens": 4}
CONVERSATION = [
    ("workspaceOpen", {}),
    ("sessionStart", {}),
    ("beforeSubmitPrompt", {"prompt": 'Mend ACME-12: "naïve" 测试 🙂\n\tplease\u2028\\'}),
    ("afterAgentThought", {"text": "Look first.", "duration_ms": 30}),
    ("beforeReadFile", {**FILE, "content": "a = 1"}),
    ("beforeReadFile", {"file_path": "/home/dev/shop/.env"}),
    ("preToolUse", {"tool_name": "Write", "tool_input": {**FILE, "content": "a = 2"}}),
    ("afterFileEdit", EDIT),
    ("preToolUse", {"tool_name": "Delete", "tool_input": {"file_path": "/home/dev/shop/old.py"}}),
    ("preToolUse", {"tool_name": "Grep", "tool_input": {"pattern": "a =", "path": "/home/dev/shop"}}),
    ("beforeShellExecution", {"command": "make test", "cwd": "/home/dev/shop"}),
    ("afterShellExecution", {"command": "make test", "output": "1 failed", "duration": 1200}),
    ("postToolUse", {**SHELL, "tool_output": '{"output": "1 failed", "exitCode": 2}', "duration": 1200}),
    ("beforeShellExecution", {"command": "git reset --hard && git push --force"}),
    ("beforeShellExecution", {"command": "terraform destroy"}),
    ("beforeMCPExecution", MCP),
    ("afterMCPExecution", {**MCP, "result_json": '{"number": 7}', "duration": 80}),
    ("preToolUse", {"tool_name": "WebFetch", "tool_input": {"url": "https://example.com/"}}),
    ("postToolUseFailure", {"tool_name": "WebFetch", "error_message": "Too slow", "failure_type": "timeout"}),
    ("subagentStart", {**SUBAGENT, "task": "Find the tests"}),
    ("beforeShellExecution", {**SUBAGENT, "conversation_id": "sub-1", "command": "ls tests"}),
    ("subagentStop", {**SUBAGENT, "summary": "Found them", "status": "completed"}),
    ("beforeTabFileRead", FILE),
    ("afterTabFileEdit", EDIT),
    ("preCompact", {"trigger": "auto", "context_tokens": 90_000}),
    ("afterAgentResponse", {"text": "Mended."}),
    ("stop", {"status": "completed", **TOKENS}),
    ("sessionEnd", {"reason": "user_close", "duration_ms": 60_000}),
]


def save(name, content):
    (V1 / name).parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, bytes):
        content = (json_util.dumps(content, indent=1, ensure_ascii=False) + "\n").encode()
    (V1 / name).write_bytes(content)


def keep(folder, name, *patterns):
    for path in (path for pattern in patterns for path in folder.glob(pattern) if path.is_file()):
        save(f"{name}/{path.relative_to(folder)}", path.read_bytes())


def fire(host, event, payload):
    entry = json.loads((MACHINES / host / HOOKS_FILE).read_bytes())["hooks"][event][0]
    return run_entry(entry, payload if isinstance(payload, bytes) else COMMON | payload)


def shell(host, command, **fields):
    fire(host, "beforeShellExecution", {"command": command, "conversation_id": f"on-{host}", **fields})


def start(host):
    launch(MACHINES / host / CODE / "current", "start")
    eventually(lambda: listens(MACHINES / host / CODE / "run/service.sock"))


def listens(path):
    with socket.socket(socket.AF_UNIX) as connection:
        return connection.connect_ex(str(path)) == 0


def stop(host):
    with suppress(FileNotFoundError, psutil.NoSuchProcess):
        pid_file = MACHINES / host / CODE / "run/service.pid"
        service = psutil.Process(int(pid_file.read_text()))
        pid_file.unlink()
        service.terminate()
        eventually(lambda: not service.is_running() or service.status() == psutil.STATUS_ZOMBIE)


def pause(host, *options):
    launch(MACHINES / host / CODE / "current", "cli", "pause", *options)


def configure(logger, board, redact):
    monitored = [{"use": use, "action": "monitor"} for use in ("git-discard", "secret-files")]
    asked = {"id": "no-destroy", "shell": {"program": "terraform", "args": ["destroy"]}, "action": "ask"}
    config = {
        "version": 1,
        "logger": {"uri": f"mongodb://{logger}/", "database": DATABASE, "retention_days": 3650},
        "rules": [{"use": "git-force-push"}, *monitored, asked],
        "capture": dict.fromkeys(("responses", "thoughts", "edits", "output"), "full"),
        "redact": [redact],
        "events": sorted({event for event, _ in CONVERSATION}),
        "hooks": {"stop": [{"script": "note.py"}]},
        "webhooks": [{"name": "board", "url": f"http://{board}/", "on": ["deny"], "token": "bearer"}],
        "groups": {"contractors": {"rules": [{"id": "no-ssh", "shell": {"program": "ssh"}}]}},
        "verify": {"silent_after": "3650d"},
    }
    (OFFICE / "fleet.yaml").write_text(json.dumps(config, indent=1) + "\n")


def roll_out(admin, logger, board):
    """Two deploys, a third to one host that is taken back, a reinstalled machine, and one from a package."""
    hosts = {host: {"ansible_connection": "local", "fleet_root": str(MACHINES / host)} for host in HOSTS}
    inventory = {"all": {"hosts": hosts, "children": {"contractors": {"hosts": {"desktop": None}}}}}
    (OFFICE / "inventory.yml").write_text(json.dumps(inventory, indent=1) + "\n")
    admin.push("deploy", "--ask-tokens", stdin="board-token\n")
    stop("desktop")
    shutil.rmtree(MACHINES / "desktop")
    (MACHINES / "desktop").mkdir()
    configure(logger, board, "ACME-[0-9]+")
    admin.push("deploy")
    configure(logger, board, "OTHER-[0-9]+")
    admin.push("deploy", "--limit", "desktop")
    admin.push("rollback", "--limit", "desktop")
    configure(logger, board, "ACME-[0-9]+")

    admin.run("package", "--os", "linux", "--arch", "x86_64", "--out", SCRATCH)
    package = SCRATCH / "linux-x86_64"
    admin.env["FLEET_TOKEN_BOARD"] = "board-token"
    (package / "credential.sh").write_text(admin.run("logger", "enrol", "--script", "linux").stdout)
    for script in ("credential.sh", "install.sh"):
        subprocess.run(["sh", package / script, "--root", MACHINES / "kiosk"], check=True)
    keep(package, "package", "credential.sh", "status.sh", "uninstall.sh")


def work(admin, db, posts):
    def arrived(**query):
        eventually(lambda: db.events.find_one(query))

    for event, payload in CONVERSATION:
        fire("laptop", event, payload)
    save("expected/webhook.json", eventually(lambda: posts)[0])
    pause("laptop", "--reason", "A false alarm")
    pause("laptop", "--resume")
    (MACHINES / "laptop" / HOOKS_FILE).unlink()
    arrived(event="tamper")
    shell("laptop", "make erased", user_email="leaver@example.com")
    arrived(command="make erased")
    admin.run("logger", "erase", "--user", "leaver@example.com")

    fire("desktop", "beforeShellExecution", b'\xef\xbb\xbf{"command": "make cut", "cwd": "/ho\r\n')
    fire("desktop", "beforeReadFile", {"conversation_id": "on-desktop"})
    for host in ("stolen", "kiosk"):
        shell(host, f"make {host}")
        arrived(command=f"make {host}")
    stop("stolen")
    admin.run("logger", "revoke", "stolen")
    admin.run("uninstall", "--limit", "gone")

    # The spare machine loses one event as on a full disk, and the logger refuses another.
    (MACHINES / "spare" / STATE / f"inbox/{'0' * 32}.json").touch()
    arrived(event="dropped")
    validator = db.events.options()["validator"]
    db.command("collMod", "events", validator={"command": {"$ne": "make refused"}})
    shell("spare", "make refused")
    eventually(lambda: db.checkins.find_one({"rejected": 1}))
    db.command("collMod", "events", validator=validator)
    admin.run("machines", "retire", "spare")

    admin.json("events", "--position", "position.json", "--machine", "laptop")
    shell("laptop", "make after-export")
    arrived(command="make after-export")
    for host in (*HOSTS, "kiosk"):
        stop(host)


def keep_logger(db):
    secrets = [OFFICE / "keyring.json", V1 / "package/credential.sh"]
    passwords = dict(re.findall(r"mongodb://([\w-]+):([\w-]+)@", "".join(path.read_text() for path in secrets)))
    for host in ("laptop", "spare"):
        stored = json.loads((MACHINES / host / STATE / "private/secrets/logger").read_text().partition("\n")[2])
        passwords[stored["username"]] = stored["password"]
    definitions = logger_definitions(db)
    for user in filter(lambda user: user["user"] in passwords, definitions["users"]):
        user["password"] = passwords[user["user"]]
    save("logger/definitions.json", definitions)
    for name in definitions["collections"]:
        lines = [json_util.dumps(each, json_options=json_util.CANONICAL_JSON_OPTIONS) for each in db[name].find()]
        save(f"logger/{name}.jsonl", "".join(f"{line}\n" for line in lines).encode())
    keep(OFFICE, "office", "fleet.yaml", "inventory.yml", "keyring.json", "position.json")


def work_offline():
    """Leaves a signed record and one that awaits the key in the spool, two in the inbox, and a pause."""
    start("laptop")
    shell("laptop", "make spooled")
    stop("laptop")
    key = MACHINES / "laptop" / STATE / "private/secrets/signing-key"
    key.rename(SCRATCH / "key")
    start("laptop")
    shell("laptop", "make keyless")
    stop("laptop")
    (SCRATCH / "key").rename(key)
    shell("laptop", "git reset --hard", cwd="/home/dev/shop")
    pause("laptop", "--for", "1h", "--reason", "Offline")


def keep_machine(host):
    root, modes = MACHINES / host, {}
    for path in sorted(root.rglob("*")):
        name = str(path.relative_to(root))
        if not re.search(r"/(runtimes|run|verified)/|/current$|\.log$|\.lock$", name) and not path.is_symlink():
            modes[name + "/" * path.is_dir()] = f"{stat.S_IMODE(path.stat().st_mode):o}"
            keep(root, f"machines/{host}", name)
    save(f"machines/{host}.modes.json", modes)


def keep_workstation_files():
    folder = shutil.copytree(V1 / "every-key", SCRATCH / "every-key")
    admin = Workstation(folder, SOURCE)
    admin.run("deploy", "--export", "export", "--target", THIS_TARGET)
    save("expected/export.json", (folder / "export/artifacts/manifest.json").read_bytes())
    package = admin.json("package", "--os", "linux", "--policy-only", "--group", "contractors", "--out", "package")
    save("expected/package.json", (folder / package["folder"] / "manifest.json").read_bytes())
    admin.run("generate", "--out", "enterprise")
    keep(folder / "enterprise", "expected/hooks", "*/hooks.json")
    for scope in ("project", "plugin", "team"):
        admin.run("generate", "--scope", scope, "--group", "contractors", "--out", scope)
    keep(folder, "levels", "project/**/*", "plugin/**/*", "team/linux/*")


def keep_readings(admin_uri):
    """Without prose, and without what depends on the day of the reading."""
    with restored_office(SCRATCH / "restored", admin_uri, source=SOURCE) as (admin, _):
        for name in READINGS:
            outcome = read(admin, name)
            if name.startswith(("audit", "verify")):
                outcome = without(outcome, "since", "time", "notices", "cause", "fix")
            if name == "sessions":
                # Later on, these are "unfinished".
                for session in filter(lambda session: session["ended"] == "running", outcome["printed"]):
                    del session["ended"]
            save(f"expected/{name}.json", outcome)


def main():
    socket.sethostname("host.example.com")
    for folder in (OFFICE, *(MACHINES / host for host in (*HOSTS, "kiosk"))):
        folder.mkdir(parents=True)
    assert unpack_released(SOURCE)
    shutil.copy(V1 / "office/note.py", OFFICE)
    admin = Workstation(OFFICE, SOURCE)
    keep_workstation_files()
    with Server(SCRATCH / "mongod") as server, webhook_receiver() as (board, posts):
        save("places.json", {"machines": str(MACHINES), "logger": server.host, "board": board})
        admin_uri = first_admin_uri(server)
        configure(server.host, board, "FIRST-[0-9]+")
        admin.run("logger", "setup", stdin=admin_uri)
        admin.run("logger", "setup")
        login = re.search(r"mongodb://\S+", admin.run("logger", "login", "--add", "second-admin").stdout)[0]
        admin.run("logger", "login", "--add", "analyst", "--read-only")
        admin.run("logger", "login", stdin=login)
        db = MongoClient(admin_uri)[DATABASE]
        try:
            roll_out(admin, server.host, board)
            work(admin, db, posts)
            keep_logger(db)
            before = admin.records()
            server.kill()
            work_offline()
            for host in ("laptop", "spare"):
                keep_machine(host)
            server.start()
            start("laptop")
            eventually(lambda: len(admin.records()) == len(before) + 4)
            save("expected/shipped.json", [record for record in admin.records() if record not in before])
            save("expected/status.json", ask_installer(MACHINES / "laptop", "status")["machine"])
        finally:
            for host in (*HOSTS, "kiosk"):
                stop(host)
    with Server(SCRATCH / "second-mongod") as server:
        keep_readings(first_admin_uri(server))
    shutil.rmtree(SCRATCH)


if __name__ == "__main__":
    main()
