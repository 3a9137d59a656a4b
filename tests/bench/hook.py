"""The hook beside its baselines, whole process against whole process, and the idle service.

    python -m tests.bench.hook [rounds]

Needs bash, jq, and npm for cc-safety-net. The commands in the payloads are data, and are never run.
"""

import json
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import psutil

from fleet.config.load import load_config
from fleet.machine.installed import read_installed
from fleet.packaging.programs import cache_folder
from fleet.policy.rules.catalog import BUILT_IN
from fleet.store.accounts import create_machine_account
from fleet.store.client.collections import EVENTS
from tests.machine.service.rig import FORCE_PUSH, SHELL, hook_arguments, open_machine
from tests.support.sandbox import eventually, release_of
from tests.support.scratch import scratch_logger

CC_SAFETY_NET = "cc-safety-net@2.4.5"
IDLE_S = 60
BASH_GUARD = """command=$(jq -r .command)
if grep -qE 'git +push.*(--force|-f)' <<<"$command"; then answer=deny; else answer=allow; fi
echo "{\\"permission\\":\\"$answer\\"}"
"""
COMMANDS = (
    "git status --short",
    "cd web && npm test -- --runInBand 2>&1 | tail -n 40",
    'git add -A && git commit -m "Fix the login redirect" && git push origin HEAD',
    FORCE_PUSH,
    'grep -rn "TODO" src --include="*.py" | head',
)
ENVELOPE = {
    "conversation_id": "0b5c7a52-5d0e-4f0b-9a39-1f6c1c6e7d11",
    "generation_id": "7e0f3c1a-88a4-4c52-b5d1-2a9f4e6b3c22",
    "model": "default",
    "cursor_version": "3.28.0",
    "workspace_roots": ["/home/dev/shop"],
    "user_email": "dev@example.com",
}


class Case(NamedTuple):
    arguments: list[str]
    # Taken in turn, each with the permission that the reply must give.
    inputs: list[tuple[bytes, str | None]]


def payload(event, **fields):
    return json.dumps({**ENVELOPE, "hook_event_name": event, **fields}).encode()


def shell_inputs(make):
    return [(make(command), "deny" if command == FORCE_PUSH else "allow") for command in COMMANDS]


def source_text(size):
    text = Path(subprocess.__file__).read_text(encoding="utf-8")
    return (text * (size // len(text) + 1))[:size]


def large_cases(machine):
    for name, size in (("1 MB", 10**6), ("10 MB", 10**7)):
        text = source_text(size)
        read = payload("beforeReadFile", file_path="/home/dev/shop/big.py", content=text)
        written = payload(
            "preToolUse", tool_name="Write", tool_input={"file_path": "/home/dev/shop/a.py", "content": text}
        )
        command = payload(SHELL, command=f"cat > big.py <<'END_OF_FILE'\n{text}\nEND_OF_FILE", cwd="")
        yield f"{name} file read", Case(hook_arguments(machine, "beforeReadFile"), [(read, "allow")])
        yield f"{name} file write", Case(hook_arguments(machine, "preToolUse"), [(written, "allow")])
        yield (
            f"{name} prompt",
            Case(hook_arguments(machine, "beforeSubmitPrompt"), [(payload("beforeSubmitPrompt", prompt=text), None)]),
        )
        yield f"{name} command", Case(hook_arguments(machine, SHELL), [(command, None)])


def heavy_config(folder):
    """Every built-in rule, and 200 of an admin's own."""
    rules = [{"use": name, **({"allow": ["github"]} if name == "mcp-allowlist" else {})} for name in BUILT_IN]
    for n in range(50):
        rules += [
            {"id": f"program-{n}", "shell": {"program": f"tool{n}", "args": ["destroy"]}},
            {"id": f"git-{n}", "shell": {"program": "git", "args": ["push", f"release-{n}"]}},
            {"id": f"path-{n}", "path": {"write": f"**/vault{n}/**", "read": f"**/*.key{n}"}},
            {"id": f"regex-{n}", "regex": {"field": "command", "pattern": rf"prod-db-{n}\.\w+\.internal"}},
        ]
    (folder / "fleet.yaml").write_text(json.dumps({"version": 1, "rules": rules}))
    return load_config(folder / "fleet.yaml")


def peers(home):
    shell = shell_inputs(lambda command: payload(SHELL, command=command, cwd=""))
    yield "bash and jq", Case([shutil.which("bash"), "-c", BASH_GUARD], shell)
    prefix = cache_folder() / "programs" / CC_SAFETY_NET
    if not (program := prefix / "node_modules/.bin/cc-safety-net").exists():
        subprocess.run(
            ["npm", "install", "--silent", "--ignore-scripts", "--prefix", prefix, CC_SAFETY_NET], check=True
        )
    where = {"cwd": str(home), "workspace_roots": [str(home)]}
    tool = shell_inputs(
        lambda command: payload("preToolUse", tool_name="Shell", tool_input={"command": command}, **where)
    )
    yield "cc-safety-net", Case([shutil.which("node"), str(program), "hook", "--cursor"], tool)


def medians_ms(cases, rounds, home):
    """Interleaved, in a new order each round, so that no case always follows the same one."""
    times = {name: [] for name in cases}
    shuffler = random.Random(0)
    for turn in range(-2, rounds):
        for name in shuffler.sample(list(cases), len(cases)):
            stdin, permission = cases[name].inputs[turn % len(cases[name].inputs)]
            started = time.perf_counter()
            done = subprocess.run(
                cases[name].arguments,
                input=stdin,
                stdout=subprocess.PIPE,
                env={"HOME": home, "PATH": "/usr/bin:/bin"},
                cwd=home,
                check=True,
            )
            if turn >= 0:
                times[name].append(1000 * (time.perf_counter() - started))
            assert permission is None or json.loads(done.stdout)["permission"] == permission, (name, done.stdout)
    return {name: statistics.median(values) for name, values in times.items()}


def idle_figures(machine):
    supervisor = psutil.Process(machine.service_pid())
    worker = psutil.Process(machine.service()["pid"])

    def cpu_s():
        return sum(sum(process.cpu_times()[:4]) for process in (supervisor, worker))

    time.sleep(15)
    before = cpu_s()
    time.sleep(IDLE_S)
    processes = [supervisor, *supervisor.children(recursive=True)]
    # Both processes map one interpreter, which their resident sizes count twice.
    maps = [each for process in processes for each in process.memory_maps()]
    files = {each.path for each in maps if each.path.startswith("/")}
    twice = sum(sum(sizes) - max(sizes) for sizes in ([m.rss for m in maps if m.path == path] for path in files))
    resident = [process.memory_info().rss / 1e6 for process in processes]
    memory = f"{sum(resident) - twice / 1e6:.1f} MB (resident: {' and '.join(f'{size:.1f}' for size in resident)})"
    connections = sum(len(process.net_connections("tcp")) for process in processes)
    return memory, 100 * (cpu_s() - before) / IDLE_S, connections


def row(figure, ms, baseline, baseline_ms, target):
    print(f"| {figure} | {ms:.1f} ms | {baseline}, {baseline_ms:.1f} ms | {ms / baseline_ms:.2f} | {target} |")


def main() -> None:
    rounds = int(sys.argv[1]) if sys.argv[1:] and sys.argv[1].isdigit() else 200
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        db, address, *_ = stack.enter_context(scratch_logger(home))
        starter, heavy, down = (stack.enter_context(open_machine()) for _ in range(3))
        for machine, config in ((starter, None), (heavy, heavy_config(home)), (down, None)):
            machine.install(release_of(config, logger=address), credential=create_machine_account(db, "bench"))
        down.stop_service()
        shell = shell_inputs(lambda command: payload(SHELL, command=command, cwd=""))
        bare = {"bare": Case([str(starter.layout.python), "-I", "-S", "-c", "pass"], [(b"", None)])}
        ours = {
            name: Case(hook_arguments(machine, SHELL), shell)
            for name, machine in (("starter", starter), ("heavy", heavy), ("down", down))
        }
        small = medians_ms({**bare, **ours, **dict(peers(home))}, rounds, home)
        large = medians_ms({**bare, **dict(large_cases(heavy))}, max(3, rounds // 10), home)
        # Every timed call left its record.
        eventually(lambda: starter.service("flush")["health"]["backlog"] == 0)
        committed = {"machine": read_installed(starter.layout).machine, "event": SHELL}
        assert db[EVENTS].count_documents(committed) == rounds + 2
        memory, cpu_percent, connections = idle_figures(heavy)

    print("| Figure | Ours | Baseline | Ratio | Target |\n|---|---|---|---|---|")
    row("Hook, starter rules", small["starter"], "bare interpreter", small["bare"], "at most 1.2")
    row("Hook, starter rules", small["starter"], "bash and jq", small["bash and jq"], "at most 0.5")
    row("Hook, starter rules", small["starter"], CC_SAFETY_NET, small["cc-safety-net"], "at most 0.17")
    row("Hook, every built-in rule and 200 more", small["heavy"], "bare interpreter", small["bare"], "at most 1.3")
    row("Hook, service down", small["down"], "bare interpreter", small["bare"], "")
    for name in (name for name in large if name.startswith("1 MB")):
        larger = name.replace("1 MB", "10 MB")
        row(f"Hook, {name}", large[name], "bare interpreter", large["bare"], "at most 3")
        row(f"Hook, {larger}", large[larger], name, large[name], "at most 10")
    print(f"| Idle service after all that, memory | {memory} | | | under 60 MB |")
    print(f"| Idle service, CPU | {cpu_percent:.2f}% of a core | | | not measurable |")
    print(f"| Idle service, connections | {connections} | | | 0 |")


if __name__ == "__main__":
    main()
