"""A release: what a machine should be running, as plain JSON. It holds no secret."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict

from fleet.formats.address import LoggerAddress
from fleet.formats.policy import PolicySettings

RELEASE_FORMAT = 1


class AdminHook(TypedDict):
    """One of the admin's own hooks. It gets an entry of its own in hooks.json and runs as the developer."""

    name: str
    event: str
    kind: Literal["script", "command", "prompt", "format", "check", "session"]
    # What the kind needs: the script's name or the command for each OS, the prompt, the globs.
    options: dict[str, Any]
    # `matcher`, `timeout`, `failClosed` and `loop_limit`, as hooks.json spells them.
    entry: dict[str, Any]


class Webhook(TypedDict):
    """Where the service reports chosen records."""

    name: str
    url: str
    # Event names, and "deny", "ask" or "monitor" for any record with that outcome.
    on: list[str]
    # json: the record. text: {"text": one line}, which chat tools take.
    format: Literal["json", "text"]
    # The machine keeps the token under the secret name `token:<name>`.
    token: NotRequired[Literal["bearer", "url"]]


class Release(TypedDict):
    format: int
    id: str
    logger: LoggerAddress | None
    policy: PolicySettings
    # The events that our hook is registered for.
    events: list[str]
    # Tools that `preToolUse` usually skips, but that a rule can stop nowhere else.
    guarded_tools: list[str]
    fail_closed: bool
    hooks: list[AdminHook]
    # File name -> base64 content.
    scripts: dict[str, str]
    webhooks: list[Webhook]


def release_id(release: Mapping[str, object]) -> str:
    """The content hash that names a release."""
    content = {key: value for key, value in release.items() if key != "id"}
    return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:12]
