"""Programs that list paths, and those that run a command for each."""

import re
import shlex
from itertools import pairwise

from fleet.policy.findings import Call
from fleet.policy.paths import UNKNOWN
from fleet.policy.shell.options import Options
from fleet.policy.shell.state import ShellState, spares_work

_EXEC = ("-exec", "-execdir", "-ok", "-okdir")
_NAME_TESTS = ("-name", "-iname")
# With only these, find takes everything.
_UNSELECTIVE = {
    "-type",
    "-depth",
    "-mindepth",
    "-maxdepth",
    "-xdev",
    "-mount",
    "-print",
    "-print0",
    "-delete",
    "-L",
    "-P",
    "-H",
}
_XARGS_VALUED = (
    "-a --arg-file -d --delimiter -E -I -J -L -n --max-args -P --max-procs -R -S -s --max-chars --process-slot-var"
)
_PARALLEL_VALUED = (
    "-j --jobs -P --max-procs -n --max-args -N -L -I -a --arg-file -d --delimiter -C --colsep -S --sshlogin --joblog"
    " --delay --timeout --halt --retries --results --tagstring --workdir --wd --env --tmpdir --load --memfree --nice"
)


def _find(state: ShellState, call: Call) -> str:
    args = call.args
    while args and args[0] in ("-L", "-P", "-H", "-E", "-x", "-s", "--"):
        args = args[1:]
    count = next((index for index, arg in enumerate(args) if arg.startswith(("-", "(", "!"))), len(args))
    tests, commands = _split_actions(args[count:])
    starts, tails = args[:count] or ["."], _selection(tests)
    state.budget.steps.spend(len(starts) * len(tails))
    found = [start + tail for start in starts for tail in tails]
    # -delete removes a folder only if it is empty.
    if "-delete" in tests and (_types(tests) != ["d"] or "-o" in tests):
        for path in found:
            state.access("delete", path, call.source, recursive=True)
    printed = [_run_for_each(state, command, "{}", found, call.source) for command in commands]
    return "".join(printed) if commands else "\n".join(found) + "\n"


def _split_actions(args: list[str]) -> tuple[list[str], list[list[str]]]:
    tests: list[str] = []
    commands: list[list[str]] = []
    target = tests
    for arg in args:
        if target is tests and arg in _EXEC:
            commands.append(target := [])
        elif target is not tests and (arg == ";" or (arg == "+" and target[-1:] == ["{}"])):
            target = tests
        else:
            target.append(arg)
    return tests, commands


def _types(tests: list[str]) -> list[str]:
    return [] if "!" in tests or "-not" in tests else [kind for test, kind in pairwise(tests) if test == "-type"]


def _without_idle_exclusions(tests: list[str]) -> list[str]:
    kept: list[str] = []
    for test in tests:
        kept.append(test)
        if len(kept) > 2 and kept[-3] in ("!", "-not") and kept[-2] in ("-name", "-path") and not spares_work([test]):
            del kept[-3:]
    return kept


def _selection(tests: list[str]) -> list[str]:
    """What the tests pick under a folder, as the end of a path. `**` stands for the search."""
    tests = _without_idle_exclusions(tests)
    if all(test in _UNSELECTIVE for test in tests if test.startswith("-")) and "l" not in _types(tests):
        return ["/*"] if "-maxdepth" in tests else ["/**/*"]
    if "-prune" in tests and "-o" in tests[tests.index("-prune") :]:
        tests = tests[tests.index("-prune") :]
    names = [
        name
        for before, test, name in zip(["", *tests], tests, tests[1:], strict=False)
        if test in _NAME_TESTS and before not in ("!", "-not")
    ]
    only_names = all(test in _UNSELECTIVE or test in _NAME_TESTS for test in tests if test.startswith("-"))
    return [f"/**/{name if only_names or name != '*' else UNKNOWN}" for name in names or [UNKNOWN]]


def _run_for_each(state: ShellState, command: list[str], slot: str, items: list[str], source: str) -> str:
    printed = []
    for item in dict.fromkeys(items):
        state.budget.characters.spend(sum(len(word) + word.count(slot) * len(item) for word in command))
        printed.append(state.child().run([word.replace(slot, item) for word in command], "", source))
    return "".join(printed)


def _xargs(state: ShellState, call: Call) -> str:
    options = Options(call.args, _XARGS_VALUED, leading=True)
    command = options.operands or ["echo"]
    text = "".join(state.read_file(path) + "\n" for path in options.values("-a --arg-file")) + call.stdin
    for delimiter in options.values("-d --delimiter"):
        text = text.replace(delimiter, "\n") if len(delimiter) == 1 else text
    lines = [line for line in text.split("\n") if line] or [UNKNOWN]
    if slots := options.values("-I -J -i --replace"):
        return _run_for_each(state, command, slots[0] or "{}", lines, call.source)
    if options.has("-0 --null -d --delimiter"):
        return state.child().run([*command, *lines], "", call.source)
    words = [word.strip("'\"") for word in re.findall(r"""'[^']*+'|"[^"]*+"|\S++""", text)] or lines
    if "-c" in command and words != lines:
        # A line that is handed to a shell is meant as a whole, whatever xargs makes of it.
        state.child().run([*command, *lines], "", call.source)
    return state.child().run([*command, *words], "", call.source)


def _parallel(state: ShellState, call: Call) -> str:
    options = Options(call.args, _PARALLEL_VALUED, leading=True)
    count = options.operands.index(":::") if ":::" in options.operands else len(options.operands)
    words = options.operands[:count]
    script = shlex.join(words) if "-c" in words else " ".join(words).replace("{1}", "{}")
    items = options.operands[count + 1 :] or call.stdin.splitlines() or [UNKNOWN]
    return _run_for_each(state, ["sh", "-c", script if "{}" in script else script + " {}"], "{}", items, call.source)


def _fd(state: ShellState, call: Call) -> str:
    count = next((index for index, arg in enumerate(call.args) if arg in ("-x", "-X", "--exec", "--exec-batch")), None)
    operands = Options(call.args[:count], "-e --extension -t --type -E --exclude -d --max-depth").operands
    found = [f"{start}/**/{UNKNOWN}" for start in operands[1:] or ["."]]
    if count is None:
        return "\n".join(found)
    command = call.args[count + 1 :]
    return _run_for_each(state, command if "{}" in command else [*command, "{}"], "{}", found, call.source)


HANDLERS = {"find": _find, "xargs": _xargs, "parallel": _parallel, "fd fdfind": _fd}
