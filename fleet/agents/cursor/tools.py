"""The one table of Cursor's tools."""

from fleet.formats.action import MCP_PREFIX, Kind

# A search returns the text of files, so it is guarded as a read and its result is never stored.
SEARCH_TOOLS = ("Grep", "SemanticSearch")

KIND_OF_TOOL: dict[str, Kind] = {
    "Shell": "command",
    "WriteShellStdin": "command",
    "Read": "read",
    "ReadFile": "read",
    "TabRead": "read",
    **dict.fromkeys(SEARCH_TOOLS, "read"),
    "Write": "write",
    "Edit": "write",
    "StrReplace": "write",
    "EditNotebook": "write",
    "TabWrite": "write",
    "Delete": "delete",
    "WebFetch": "fetch",
    "WebSearch": "fetch",
    "Task": "subagent",
}


def kind_of_tool(tool: str) -> Kind:
    return "mcp" if tool.startswith(MCP_PREFIX) else KIND_OF_TOOL.get(tool, "other")
