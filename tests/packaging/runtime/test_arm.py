"""The runtime for Linux on Arm, in an emulator."""

import json
import os
import subprocess

import pytest

from fleet.formats.codec import to_json
from fleet.machine.layout import layout_for
from fleet.packaging.runtime.build import build_runtime
from fleet.packaging.runtime.place import place_runtime
from tests.support.project import FORCE_PUSH
from tests.support.sandbox import release_of

ARM_LIBRARIES = "/usr/aarch64-linux-gnu"


@pytest.mark.programs("qemu-aarch64")
def test_its_libraries_load_and_its_hook_denies_a_force_push(tmp_path):
    if not os.path.exists(f"{ARM_LIBRARIES}/lib/libstdc++.so.6"):
        pytest.skip("It needs libstdc++6-arm64-cross.")
    layout = layout_for("sandbox", root=str(tmp_path))
    runtime = place_runtime(build_runtime("linux-arm64"), layout)
    layout.release_file.write_bytes(to_json(release_of()))
    layout.inbox.mkdir(parents=True)
    python = ["qemu-aarch64", "-L", ARM_LIBRARIES, runtime / "bin/python3", "-I"]

    modules = "ctypes, nacl.signing, pydantic_core, pymongo, re2, regress, secretstorage, sqlite3, ssl"
    subprocess.run([*python, "-c", f"import {modules}"], check=True)
    hook = [*python, "-S", runtime / "hook.py", "beforeShellExecution"]
    reply = subprocess.check_output(hook, input=json.dumps({"command": FORCE_PUSH}).encode())

    assert json.loads(reply)["permission"] == "deny"
