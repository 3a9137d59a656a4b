"""The rule mcp-allowlist, and matching an MCP call."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from fleet.formats.action import MCP_PREFIX, Action
from fleet.formats.policy import McpCondition, Rule
from fleet.policy.context import RuleContext
from fleet.policy.rules.guard import Guard

NEEDS = frozenset({"tool_name", "mcp_server_name"})


def is_named(name: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(name.lower(), glob.lower()) for glob in globs)


def is_listed(action: Action, entry: McpCondition, *, unnamed_server_counts: bool = False) -> bool:
    if entry.tool is not None and not is_named(action.tool.removeprefix(MCP_PREFIX), entry.tool):
        return False
    if entry.server is None:
        return True
    names = _server_names(action)
    return any(is_named(name, entry.server) for name in names) if names else unnamed_server_counts


def call_name(action: Action) -> str:
    return " ".join([*_server_names(action)[:1], action.tool.removeprefix(MCP_PREFIX)])


def _server_names(action: Action) -> list[str]:
    return [name for name in (action.mcp_server, *action.mcp_addresses) if name]


def allowlist(rule: Rule) -> Guard:
    entries = [McpCondition(server=[entry]) if isinstance(entry, str) else entry for entry in rule.allow or ()]

    def check(context: RuleContext) -> str | None:
        action = context.action
        # An agent can report a call first without its server. The later event that names it is checked too.
        if not action.tool or any(is_listed(action, entry, unnamed_server_counts=True) for entry in entries):
            return None
        return call_name(action)

    return Guard(check, frozenset({"mcp"}), NEEDS)
