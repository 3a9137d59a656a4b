"""What the real hook answers when our own files are damaged, with `fail_closed` and without."""

from contextlib import contextmanager

from msgspec.structs import replace

from fleet.formats.outcome import UNCHECKED
from fleet.machine.hook.carried_rules import inline_rules
from fleet.machine.hook.handler import call_of, caller_of, handle_call, load_active_release
from fleet.machine.pause import end_pause, start_pause
from tests.machine.service.rig import ALLOW, FORCE_PUSH, SHELL, run_hook, shell_payload
from tests.support.sandbox import release_of

OURS = "current/lib/python3*/site-packages/fleet"
DAMAGE = ["release.json", f"{OURS}/machine/hook/**/hook_call.*", f"{OURS}/policy/**/decide.*"]


@contextmanager
def without(machine, pattern):
    moved = {path: path.rename(f"{path}.gone") for path in list(machine.layout.code.glob(pattern))}
    assert moved
    yield
    for path, aside in moved.items():
        aside.rename(path)


def answers(machine):
    """To a force push with each damage: from the install's own hook, and from a team's."""
    policy = release_of().policy
    # Rules that are the install's own are left to its hook.
    team = [SHELL, "team", inline_rules(replace(policy, rules=policy.rules[::-1]))]
    found = []
    for pattern in DAMAGE:
        with without(machine, pattern):
            found += [run_hook(machine, shell_payload(FORCE_PUSH), arguments) for arguments in ([SHELL], team)]
    return found


def test_damage_blocks_with_fail_closed_and_only_then(new_machine):
    machine = new_machine()
    machine.install(release_of(fail_closed=True))
    machine.stop_service()
    assert machine.hooks()[SHELL][0]["failClosed"]
    assert {(reply["permission"], reply["user_message"]) for reply in answers(machine)} == {("deny", UNCHECKED)}
    with without(machine, DAMAGE[1]):
        assert run_hook(machine, b"{}", ["beforeSubmitPrompt"])["continue"] is False
        assert run_hook(machine, b"{}", ["subagentStart"]) == ALLOW
        assert run_hook(machine, b"{}", ["stop"]) == {}
    with without(machine, DAMAGE[0]):  # As in a service that starts now.
        active, call = load_active_release(machine.layout), call_of(["0" * 32, SHELL, "-"], shell_payload("ls"))
        result = handle_call(active, caller_of(machine.layout, "dev", "/"), call, via="service", enforce=True)
        assert result.reply["permission"] == result.record.draft.decision == "deny"

    start_pause(machine.layout, 3600)
    assert answers(machine) == [ALLOW] * 6
    end_pause(machine.layout)

    machine.install(release_of(fail_closed=True, mode="monitor"))
    machine.stop_service()
    assert answers(machine) == [ALLOW] * 6
    assert "failClosed" not in machine.layout.hooks_file.read_text()
