"""The difference between two releases, as lines for an admin to read."""

import base64
import difflib
import json
from collections.abc import Iterator

from fleet.formats.codec import Document, to_document
from fleet.formats.release import Release


def release_diff(old: Release | None, new: Release) -> Iterator[str]:
    """Lines that start with + (added), - (removed) or ~ (changed), and indented details."""
    try:
        before = _parts(old) if old else {}
    except (KeyError, ValueError):
        before = {}  # Its release file was tampered with.
    after = _parts(new)
    for name, settings in before.items():
        if name not in after:
            yield f"- {name}: {_summary(settings)}"
    for name, settings in after.items():
        if name not in before:
            yield f"+ {name}: {_summary(settings)}"
        elif settings != before[name]:
            yield from _changed(name, before[name], settings)


def _parts(release: Release) -> dict[str, Document]:
    policy, logger = release.policy, release.logger
    parts: dict[str, Document] = {
        "policy": {"mode": policy.mode, "fail_closed": release.fail_closed, "redact": policy.redact},
        "capture": dict(policy.capture.items()),
        "events": {"registered": release.events},
        "logger": to_document(logger or {}),
    }
    if release.check_in_s:
        parts["verify"] = {"check_in_interval": f"{release.check_in_s}s"}
    for rule in map(to_document, policy.rules):
        parts[f"rule {rule.pop('id')}"] = rule
    for hook in release.hooks:
        settings = to_document(hook.options) | to_document(hook.entry)
        if hook.kind == "script":
            systems_of: dict[str, list[str]] = {}
            for system, name in settings.pop("run").items():
                systems_of.setdefault(name, []).append(system)
            for name, systems in systems_of.items():
                settings[f"script ({', '.join(systems)})"] = base64.b64decode(release.scripts[name]).decode(
                    errors="replace"
                )
        parts[f"hook {hook.event} {hook.name}"] = settings
    return parts | {f"webhook {webhook.name}": to_document(webhook) for webhook in release.webhooks}


def _is_long(value: object) -> bool:
    return isinstance(value, str) and "\n" in value


def _shown(value: object) -> str:
    if _is_long(value):
        return f"({len(str(value).splitlines())} lines)"
    return value if isinstance(value, str) else "unset" if value is None else json.dumps(value, ensure_ascii=False)


def _summary(settings: Document) -> str:
    text = ", ".join(f"{key} {_shown(value)}" for key, value in settings.items() if value)
    return text if len(text) <= 160 else f"{text[:157]}..."


def _changed(name: str, old: Document, new: Document) -> Iterator[str]:
    for key in {**old, **new}:
        was, now = old.get(key), new.get(key)
        if was == now:
            continue
        if _is_long(was) or _is_long(now):
            yield f"~ {name}: {key}"
            lines = difflib.unified_diff(str(was or "").splitlines(), str(now or "").splitlines(), n=1, lineterm="")
            yield from (f"    {line}" for line in list(lines)[2:])
        elif isinstance(was, list) and isinstance(now, list) and sorted(map(_shown, was)) != sorted(map(_shown, now)):
            steps = [f"-{_shown(item)}" for item in was if item not in now]
            yield f"~ {name}: {key} {' '.join([*steps, *(f'+{_shown(item)}' for item in now if item not in was)])}"
        else:
            yield f"~ {name}: {key} {_shown(was)} -> {_shown(now)}"
