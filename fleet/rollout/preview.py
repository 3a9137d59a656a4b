"""`fleet deploy --check`: what a deploy would change on each host. It changes nothing, there or in the logger."""

import base64
import difflib
import json
from collections.abc import Iterator

from msgspec.structs import replace

from fleet.formats.codec import Document, to_document
from fleet.formats.release import Release
from fleet.rollout.deploy import TokensOf, compiled_goals, pending_hosts, stored_goals
from fleet.rollout.push import Goal, Push
from fleet.rollout.results import GOOD, HostResult
from fleet.rollout.transport import CURRENT, Job
from fleet.store.desired import read_desired


def preview(push: Push, tokens_of: TokensOf, *, pending: bool, force: bool) -> dict[tuple[str, ...], list[str]]:
    """Each distinct difference between an installed release and its goal, with the hosts that have it."""
    desired = read_desired(push.db)
    push.registry.check_shared_account()
    if pending:
        hosts, _ = pending_hosts(push, desired)
        push.goals = stored_goals(push, hosts, desired, tokens_of)
    else:
        hosts = push.without_revoked(push.hosts)
        push.goals = compiled_goals(push, hosts, desired, tokens_of)
    differences: dict[tuple[str, ...], list[str]] = {}

    def job(host: str) -> Job:
        install = push.install_job(host, force=force)
        return Job(replace(install.request, check=True), [*install.runtimes, CURRENT])

    def take(result: HostResult) -> None:
        goal = push.goals[result.host]
        if result.state in GOOD:
            installed = None
            if result.answer:  # Taken out, so that the report does not hold a release for each host.
                installed, result.answer.installed_release = result.answer.installed_release, None
            if lines := tuple(release_diff(installed, goal.release)):
                differences.setdefault(lines, []).append(result.host)
            changes = _changes(result, goal, renew=push.registry.needs_renewal(result.host))
            result = result._replace(state="changed" if changes else "unchanged", reason=", ".join(changes))
        push.report.add(result)

    push.report.expect(hosts)
    push.transport.run({host: job(host) for host in hosts}, on_result=take)
    return differences


def _changes(result: HostResult, goal: Goal, *, renew: bool) -> list[str]:
    """The installer cannot know of a runtime that it was not sent, or of a rotation."""
    if not result.answer or not result.answer.machine:
        return [f"first install{result.target and f' ({result.target})'}"]
    changes = [*result.answer.changes, *["logger credential"] * renew]
    if result.answer.machine.runtime not in goal.runtimes.values():
        changes.append("runtime")
    return list(dict.fromkeys(changes))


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
