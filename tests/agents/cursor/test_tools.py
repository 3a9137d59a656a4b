"""The rules and capture agree on what each of Cursor's tools is."""

import json

import pytest

from fleet.agents.cursor.adapter import CURSOR
from tests.policy.guarding import policy_with, rules_hit
from tests.policy.test_capture import EVERYTHING, draft

WRITING = ["Write", "TabWrite", "Edit", "StrReplace", "EditNotebook"]
READING = ["Read", "TabRead", "ReadFile", "Grep", "SemanticSearch"]


@pytest.mark.parametrize("tool", WRITING)
def test_a_tool_that_writes_is_guarded_and_captured_as_an_edit(tool):
    arguments = {"file_path": "/etc/cursor/hooks.json", "new_string": "PLANTED"}
    assert rules_hit({"tool": tool, "input": arguments}) == ["protect-fleet"]
    fields = {"tool_name": tool, "tool_input": arguments}
    kept = draft("preToolUse", fields)
    assert (kept["kind"], kept["path"], kept["sizes"]) == ("write", arguments["file_path"], {"edits": 7})
    assert "path" not in draft("preToolUse", fields, {"edits": "off"})
    assert ("path" in draft("preToolUse", fields, {"tool_input": "off"})) == (tool in ("Write", "TabWrite"))


@pytest.mark.parametrize("tool", READING)
def test_a_tool_that_reads_is_guarded_and_its_result_is_never_kept(tool):
    assert rules_hit({"tool": tool, "input": {"path": ".env"}}) == ["secret-files"]
    kept = draft("postToolUse", {"tool_name": tool, "tool_input": {}, "tool_output": "PLANTED"}, EVERYTHING)
    assert (kept["kind"], kept["sizes"]) == ("read", {"output": 7})
    assert "PLANTED" not in str(kept)


@pytest.mark.parametrize("tool", ["Frobnicate", "MCP:upload", "WebFetch", "Task", "Shell"])
def test_a_files_text_is_not_kept_by_default_whatever_the_tool(tool):
    kept = draft("preToolUse", {"tool_name": tool, "tool_input": {"to": "there", "files": [{"content": "PLANTED"}]}})
    assert "there" in str(kept) and "PLANTED" not in str(kept)


@pytest.mark.parametrize("tool", [*CURSOR.tools, "Frobnicate", "task", "MCP:upload"])
def test_a_rule_can_name_any_tool(tool):
    assert rules_hit({"tool": tool}, policy_with({"id": "mine", "tool": tool.upper()})) == ["mine"]


def test_an_event_that_is_no_tool_call_has_no_tool():
    stdin = json.dumps({"status": "completed", "tool_name": "Shell", "tool_input": {"command": "ls"}}).encode()
    action = CURSOR.read_action("stop", stdin)
    assert (action.kind, action.tool, action.command, action.arguments) == ("session", "", "", {})
