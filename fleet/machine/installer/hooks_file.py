"""Our entries in the hooks.json that other vendors write too."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from fleet.agents.adapter import Entries
from fleet.agents.cursor.hooksfile import Rejected, faults, has_comments, is_readable, merge, our_entries, rejected_in
from fleet.errors import FleetError
from fleet.formats.release import Release
from fleet.machine.entries import hook_entries
from fleet.machine.files import content_of, move_aside, remove_tree, write_atomically
from fleet.machine.installer.private_files import save_private
from fleet.machine.installer.public_files import rights_fault
from fleet.machine.installer.step import Step
from fleet.machine.layout import Layout
from fleet.machine.platforms.interface import files_of

LAST_VALID = "hooks.last-sound.json"
REJECTED = "hooks.json.rejected-"


class HooksFileInvalid(FleetError):
    """hooks.json cannot be merged, and is not ours to replace."""


def entries_for(layout: Layout, release: Release) -> Entries:
    return hook_entries(layout.os, str(layout.code), release)


def remember_hooks(layout: Layout) -> None:
    """Keep a copy of the valid file, from which other vendors' entries return if it is ever garbled."""
    if (content := content_of(layout.hooks_file)) and not faults(content, allow_unknown_events=True):
        save_private(layout.private / LAST_VALID, content)


def _merged(layout: Layout, existing: bytes | None, entries: Entries) -> bytes:
    try:
        return merge(existing, entries, allow_unknown_events=True)
    except FleetError as error:
        raise HooksFileInvalid(f"{layout.hooks_file}: {error.cause}", error.fix) from error


def _keep_copy(layout: Layout, content: bytes) -> str:
    copy = layout.hooks_file.with_name("hooks.json.before-fleet")
    write_atomically(copy, content)
    return f"The comments in {layout.hooks_file} could not be kept. The file as it was is {copy}."


def _replacing(layout: Layout, fault: str, entries: Entries) -> Step:
    """Replace a file that we must not or cannot merge, starting from its last valid copy."""
    path, last_valid = layout.hooks_file, content_of(layout.private / LAST_VALID)
    content = _merged(layout, last_valid, entries)

    def apply() -> list[str]:
        # Only its rights were changed: there is nothing to keep.
        same = path.is_file() and not path.is_symlink() and path.stat().st_size == len(last_valid or b"")
        notices = [] if same and content_of(path) == last_valid else [f"{fault}. It is now {move_aside(path)}."]
        files_of(layout).publish(path, content)
        return notices

    return Step(fault, f"hooks.json ({fault})", apply)


def rejected_files(layout: Layout) -> list[Path]:
    return sorted(layout.hooks_file.parent.glob(f"{REJECTED}*"))


def _setting_aside(layout: Layout, existing: bytes, rejected: Rejected, entries: Entries) -> Step:
    """Take out what makes Cursor discard the file, and every vendor's hooks with it."""
    path, content = layout.hooks_file, _merged(layout, rejected.rest, entries)
    # Named by its content, so that a vendor that keeps writing the entry does not fill the folder.
    kept = path.with_name(REJECTED + hashlib.sha256(rejected.parts).hexdigest()[:8])
    fault = f"Cursor discards {path}: {' '.join(rejected.reasons)[:500].rstrip('.')}"

    def apply() -> list[str]:
        write_atomically(kept, rejected.parts)
        notices = [_keep_copy(layout, existing)] if has_comments(existing) else []
        files_of(layout).publish(path, content)
        return [f"{fault}. That part was taken out, and is kept in {kept}.", *notices]

    return Step(f"{fault}. A repair moves that part to {kept}", "hooks.json", apply)


def hooks_steps(layout: Layout, entries: Entries) -> Iterator[Step]:
    """The step that puts `entries` in hooks.json, if one is needed.

    Raises HooksFileInvalid for a file that is not JSON, where that may be somebody's work in progress.
    """
    files, path = files_of(layout), layout.hooks_file
    if not entries:
        # An install that only serves project hooks.
        yield from removal_steps(layout)
        return
    if not os.path.lexists(path):
        # A vendor's uninstaller may have deleted it, so their entries do not come back.
        yield Step(f"{path} is missing", "hooks.json", lambda: files.publish(path, merge(None, entries)))
        return
    if reason := files.why_untrusted(path):
        yield _replacing(layout, f"{path} cannot be trusted: {reason}", entries)
        return
    existing = path.read_bytes()
    # A user may be in the middle of editing their own file, and before our first install it is not ours to replace.
    was_installed = os.path.exists(layout.installed_file) or os.path.exists(layout.private / LAST_VALID)
    if not is_readable(existing) and layout.scope == "enterprise" and was_installed:
        yield _replacing(layout, f"{path} is garbled", entries)
        return
    if rejected := rejected_in(existing):
        yield _setting_aside(layout, existing, rejected, entries)
        return
    content = _merged(layout, existing, entries)

    def apply() -> list[str]:
        notices = [_keep_copy(layout, existing)] if content != existing and has_comments(existing) else []
        files.publish(path, content)
        return notices

    if our_entries(existing) != entries:
        yield Step(f"our entries in {path} were changed or removed", "hooks.json", apply)
    elif content != existing:
        reasons = " ".join(faults(existing, allow_unknown_events=True))
        yield Step(f"Cursor discards {path}: {reasons}", "hooks.json", apply)
    elif fault := rights_fault(layout, path):
        yield Step(fault, "hooks.json", apply)


def removal_steps(layout: Layout) -> Iterator[Step]:
    path, files = layout.hooks_file, files_of(layout)
    if not os.path.lexists(path):
        return
    if reason := files.why_untrusted(path):
        yield _replacing(layout, f"{path} cannot be trusted: {reason}", {})
        return
    existing = path.read_bytes()
    if not our_entries(existing) and (is_readable(existing) or layout.code.name.encode() not in existing):
        return
    content = _merged(layout, existing, {})
    fault = f"{path} holds entries of ours that the release does not have"
    if content == merge(None, {}) and not path.is_symlink():
        yield Step(fault, "removed hooks.json", lambda: remove_tree(path))
    else:
        yield Step(fault, "removed our entries from hooks.json", lambda: files.publish(path, content))
