"""The folders and files under the code folder that the hook and the service read."""

import binascii
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from fleet.formats.release import Release, blocks_unchecked
from fleet.machine.files import content_of, remove_tree
from fleet.machine.installed import Installed, installed_in
from fleet.machine.installer.private_files import as_json
from fleet.machine.installer.step import Step
from fleet.machine.layout import Layout, layout_json
from fleet.machine.platforms.interface import files_of, folders_of


def folder_steps(layout: Layout) -> Iterator[Step]:
    folders = folders_of(layout)
    if faults := folders.faults():
        fault = "; ".join(faults)
        change = f"folders: {fault}" if layout.layout_file.exists() else "folders"
        yield Step(fault, change, folders.prepare)


def rights_fault(layout: Layout, path: Path) -> str | None:
    files = files_of(layout)
    if reason := files.why_untrusted(path):
        return f"{path} cannot be trusted: {reason}"
    return None if files.readable_by_all(path) else f"{path} cannot be read by every user"


def _file_fault(layout: Layout, path: Path, content: bytes) -> str | None:
    if not os.path.lexists(path):
        return f"{path} is missing"
    return rights_fault(layout, path) or (None if content_of(path) == content else f"{path} was changed")


def _publish(layout: Layout, path: Path, content: bytes) -> None:
    if path.is_dir():
        remove_tree(path)
    files_of(layout).publish(path, content)


def _publish_script(layout: Layout, path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    _publish(layout, path, content)


def file_steps(layout: Layout, installed: Installed, release: Release) -> Iterator[Step]:
    """The steps that write the public files, ordered so that none refers to one that is not there yet."""
    if fault := _file_fault(layout, layout.layout_file, layout_json(layout)):
        yield Step(fault, "layout.json", partial(_publish, layout, layout.layout_file, layout_json(layout)))
    for name, encoded in release.scripts.items():
        path, content = layout.scripts(release.id) / name, binascii.a2b_base64(encoded)
        if fault := _file_fault(layout, path, content):
            yield Step(fault, f"script {name}", partial(_publish_script, layout, path, content))
    runtime = layout.runtimes / installed.runtime
    if os.path.realpath(layout.current) != os.path.realpath(runtime):
        point = partial(files_of(layout).point_current, runtime)
        yield Step(f"{layout.current} does not lead to runtime {runtime.name}", f"runtime {runtime.name}", point)
    if fault := _file_fault(layout, layout.release_file, as_json(release)):
        yield Step(fault, f"release {release.id}", partial(_publish, layout, layout.release_file, as_json(release)))
    marker = layout.fail_closed_file
    if blocks_unchecked(release):
        if fault := _file_fault(layout, marker, b""):
            yield Step(fault, "fail_closed on", partial(_publish, layout, marker, b""))
    elif os.path.lexists(marker):
        yield Step(f"{marker} should not be there", "fail_closed off", partial(remove_tree, marker))
    present = installed_in(layout.installed_file) or installed
    if fault := _file_fault(layout, layout.installed_file, as_json(replace(installed, issued=present.issued))):
        yield Step(fault, "installed.json", partial(_publish, layout, layout.installed_file, as_json(installed)))
