"""The parts of a release that run on a machine, or say what leaves it and for where. The logger is not trusted here."""

import hashlib
import re
from collections.abc import Collection, Iterator

from fleet.agents.cursor.events import EVENTS
from fleet.formats.codec import to_json
from fleet.formats.release import Release


def code_in(release: Release) -> dict[str, str]:
    """Each part's SHA-256 -> its name in a message. A release's id and a script's name are too short to rely on."""
    return {hashlib.sha256(to_json(part, sort_keys=True)).hexdigest(): name for name, part in _parts(release)}


def unknown_code(release: Release, known: Collection[str]) -> list[str]:
    """The names of the parts whose hashes are not among `known`."""
    return [name for digest, name in code_in(release).items() if digest not in known]


def is_runtime_id(text: str) -> bool:
    """A runtime's id becomes a path on the host, whose installer is run as root."""
    return re.fullmatch("[0-9a-z]+", text) is not None


def _parts(release: Release) -> Iterator[tuple[str, object]]:
    yield "the logger's address", ["logger", release.logger]
    yield "the list of patterns to redact", ["redact", sorted(release.policy.redact)]
    for kind, mode in release.policy.capture.items():
        # Whoever has recorded more may record less.
        if mode != "off":
            yield f"the capture of {kind}", ["capture", kind]
        if mode == "full":
            yield f"the full capture of {kind}", ["capture", kind, mode]
    for name, content in release.scripts.items():
        yield f"the script {name}", ["script", name, content]
    for hook in release.hooks:
        # The name is on a command line. Its number only says where the hook is in a list.
        name = re.sub(r"-[0-9]+\Z", "", hook.name)
        yield f"the {hook.event} hook {hook.name}", ["hook", name, hook.event, hook.kind, hook.options]
    for webhook in release.webhooks:
        yield f"the webhook {webhook.name}", ["webhook", webhook]
    for event in set(release.events) - EVENTS.keys():
        yield f"the event {event}", ["event", event]
