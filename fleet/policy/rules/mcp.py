"""mcp-allowlist, and matching an MCP call."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from fleet.formats.policy import McpCondition, Rule
from fleet.policy.attempt import Attempt
from fleet.policy.rules.guard import Guard

NEEDS = frozenset({"tool_name", "mcp_server_name"})


def is_named(name: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(name.lower(), glob.lower()) for glob in globs)


def is_listed(attempt: Attempt, entry: McpCondition, *, unnamed_server_counts: bool = False) -> bool:
    if entry.tool is not None and not is_named(attempt.tool.removeprefix("MCP:"), entry.tool):
        return False
    if entry.server is None:
        return True
    names = attempt.mcp_server_names
    return any(is_named(name, entry.server) for name in names) if names else unnamed_server_counts


def call_name(attempt: Attempt) -> str:
    return " ".join([*attempt.mcp_server_names[:1], attempt.tool.removeprefix("MCP:")])


def allowlist(rule: Rule) -> Guard:
    entries = [McpCondition(server=[entry]) if isinstance(entry, str) else entry for entry in rule.allow or ()]

    def check(attempt: Attempt) -> str | None:
        # preToolUse does not name the server. beforeMCPExecution follows it, and does.
        if not attempt.tool or any(is_listed(attempt, entry, unnamed_server_counts=True) for entry in entries):
            return None
        return call_name(attempt)

    return Guard(check, frozenset({"mcp"}), NEEDS)
