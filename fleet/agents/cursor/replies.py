"""The reply that Cursor reads from a hook. A reply of the wrong shape blocks the agent."""

import json

from fleet.agents.cursor.events import EVENTS
from fleet.formats.outcome import UNCHECKED, Permission

# A hook that exits with it blocks the action.
BLOCKING_STATUS = 2


def reply_for(
    event: str, permission: Permission = "allow", user_message: str = "", agent_message: str = ""
) -> dict[str, object]:
    """The valid reply to `event`. A permission that Cursor does not enforce there becomes allow."""
    known = EVENTS.get(event)
    if known is None or known.gate is None:
        return {}
    stops = permission in known.enforces
    if known.gate == "continue":
        return {"continue": False, "user_message": user_message} if stops else {"continue": True}
    if not stops:
        return {"permission": "allow"}
    return {"permission": permission, "user_message": user_message, "agent_message": agent_message or user_message}


def is_denial(event: str, reply: dict[str, object]) -> bool:
    """Whether Cursor stops the action on this reply."""
    known = EVENTS.get(event)
    if known is None or not known.enforces:
        return False
    return reply.get("continue") is False if known.gate == "continue" else reply.get("permission") == "deny"


# The reply that lets an action go ahead, as text, for each event that needs more than `{}`.
ALLOWING_REPLIES = {name: json.dumps(reply_for(name), separators=(",", ":")) for name in EVENTS if EVENTS[name].gate}
# The reply of `fail_closed`, for each event that can be stopped.
BLOCKING_REPLIES = {name: json.dumps(reply_for(name, "deny", UNCHECKED)) for name in EVENTS if EVENTS[name].enforces}
