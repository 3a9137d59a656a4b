"""The cost of a decision, with every built-in rule and 200 custom ones, beside the cost of parsing its payload."""

import json
import time

from fleet.agents.cursor.adapter import CURSOR
from fleet.policy.callers import CALLERS
from fleet.policy.decide import decide
from tests.policy.guarding import BUILT_IN_RULES, policy_with

MB = 1_000_000
SOURCE = 'def clean(path):\n    """Like git clean, or rm -rf."""\n    return [name for name in path if name != "$x"]\n'


def custom_rules(count=200):
    conditions = (
        lambda n: {"shell": {"program": f"tool{n}", "args": ["destroy"]}},
        lambda n: {"shell": {"program": "git", "args": [f"verb{n}"]}},
        lambda n: {"path": {"read": f"**/vault{n}/**", "write": f"*.lock{n}"}},
        lambda n: {"regex": {"field": "command", "pattern": rf"(?i)drop\s+table{n}\b"}},
        lambda n: {"regex": {"field": "prompt", "pattern": rf"project-{n}-\d+"}},
    )
    return [{"id": f"rule-{number}", **conditions[number % len(conditions)](number)} for number in range(count)]


def filled(text, size):
    return text * (size // len(text))


def workloads():
    """Name, event, fields, and the target in milliseconds."""
    shell = "beforeShellExecution"
    yield "a short command", shell, {"command": "git status --short"}, 0.5
    yield "a chain", shell, {"command": 'cd api && npm test -- --run "$NAME" 2>&1 | tail -20; cat out.log'}, 0.5
    yield "a loop", shell, {"command": 'for f in src/*.py; do echo "$f: $(wc -l < "$f")"; done'}, 0.5
    yield "PowerShell", shell, {"command": r"if (Test-Path .\dist) { Remove-Item .\dist -Recurse }"}, 0.5
    yield "a file read", "beforeReadFile", {"file_path": "/home/dev/project/src/app.py", "content": ""}, 0.5
    for size in (1, 10):
        body, target = filled(SOURCE, size * MB), 10 * size
        yield f"{size} MB here-document", shell, {"command": f"cat > a.py <<'EOF'\n{body}EOF"}, target
        yield f"{size} MB here-string", shell, {"command": f"@'\n{body}'@ | Set-Content a.py"}, target
        yield f"{size} MB quoted", shell, {"command": f'echo "{filled("some words ", size * MB)}" > a.txt'}, target
        yield f"{size} MB in one word", shell, {"command": f"echo {filled('x', size * MB)} && git push -f"}, target
        yield f"{size} MB of words", shell, {"command": f"echo {filled('some words ', size * MB)}"}, target
        yield f"{size} MB of commands", shell, {"command": filled("echo hi; ", size * MB) + "git push -f"}, target
        yield f"{size} MB prompt", "beforeSubmitPrompt", {"prompt": body}, target


def best_ms(action, repeats):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        action()
        times.append(time.process_time() - start)
    return min(times) * 1000


def main() -> None:
    policy, caller = policy_with(*BUILT_IN_RULES, *custom_rules()), CALLERS["linux"]
    print("| Event | Decision, ms | Parsing the payload, ms | Ratio | Target, ms | Answer |\n|---|---|---|---|---|---|")
    for name, event, fields, target in workloads():
        stdin = json.dumps({**fields, "workspace_roots": ["/home/dev/project"]}).encode()
        action, repeats = CURSOR.read_action(event, stdin), 200 if target < 1 else 3
        deciding = best_ms(lambda action=action: decide(policy, action, caller), repeats)
        parsing = best_ms(lambda event=event, stdin=stdin: CURSOR.read_action(event, stdin), repeats)
        answer = decide(policy, action, caller).permission
        print(f"| {name} | {deciding:.2f} | {parsing:.3f} | {deciding / parsing:.1f} | {target} | {answer} |")


if __name__ == "__main__":
    main()
