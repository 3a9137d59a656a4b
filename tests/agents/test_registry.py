"""What the adapters say of stored records."""

import pytest

from fleet.agents.registry import ADAPTERS, agent_of, meaning_of
from fleet.formats.draft import FLEET_EVENTS, Draft


@pytest.mark.parametrize("agent", ["", "cursor"])
@pytest.mark.parametrize(
    ("event", "tool", "meaning"),
    [
        ("preToolUse", "Shell", ("command", "before", True)),
        ("beforeShellExecution", "Shell", ("command", "before", False)),
        ("postToolUse", "StrReplace", ("write", "after", True)),
        ("postToolUse", "Grep", ("read", "after", True)),
        ("postToolUseFailure", "MCP:Shell", ("mcp", "failed", True)),
        ("preToolUse", "WebFetch", ("fetch", "before", True)),
        ("preToolUse", "Task", ("subagent", "before", True)),
        ("preToolUse", "Frobnicate", ("other", "before", True)),
        ("subagentStop", "", ("subagent", "after", False)),
        ("beforeSubmitPrompt", "Shell", ("prompt", "before", False)),
        ("preCompact", "", ("session", "compaction", False)),
        ("workspaceOpen", "", ("other", "none", False)),
        ("futureEvent", "Read", ("read", "none", False)),
    ],
)
def test_a_record_without_an_agent_is_cursors(agent, event, tool, meaning):
    record = Draft(agent=agent, event=event, tool=tool)
    assert (agent_of(record), meaning_of(record)[:3]) == ("cursor", meaning)


@pytest.mark.parametrize("event", FLEET_EVENTS)
def test_our_own_events_are_no_agents(event):
    record = Draft(event=event, tool="Shell")
    assert (agent_of(record), meaning_of(record)[:3]) == ("", ("other", "none", False))


def test_the_agent_of_a_newer_fleet_keeps_its_name():
    record = Draft(agent="later", event="stop")
    assert (agent_of(record), meaning_of(record)[:3]) == ("later", ("other", "none", False))


@pytest.mark.parametrize("adapter", ADAPTERS.values(), ids=ADAPTERS)
def test_statistics_count_by_events_that_the_agent_has(adapter):
    assert adapter.counted_events.keys() == {"prompt", "command", "write"}
    assert {*adapter.counted_events.values(), *adapter.token_events} <= set(adapter.events)
