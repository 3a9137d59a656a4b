"""The policy as a release carries it: plain JSON."""

from typing import Any, Literal, TypedDict

CaptureKind = Literal["prompts", "commands", "tool_input", "responses", "thoughts", "edits", "output"]
CaptureLevel = Literal["full", "metadata", "off"]

DEFAULT_CAPTURE: dict[CaptureKind, CaptureLevel] = {
    "prompts": "full",
    "commands": "full",
    "tool_input": "full",
    "responses": "metadata",
    "thoughts": "off",
    "edits": "metadata",
    "output": "metadata",
}


class PolicySettings(TypedDict):
    mode: Literal["enforce", "monitor"]
    rules: list[dict[str, Any]]
    capture: dict[CaptureKind, CaptureLevel]
    # The admin's own patterns (RE2), redacted on top of the built-in ones.
    redact: list[str]
