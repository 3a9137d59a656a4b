"""A fleet.yaml that uses every key gives what it gave in the released version."""

import json

import pytest

from tests.released.driving import THIS_TARGET, Workstation
from tests.released.frozen import copy_folder, load, narrowed, without


@pytest.fixture
def admin(tmp_path):
    copy_folder("every-key", tmp_path)
    return Workstation(tmp_path)


def test_it_is_valid_and_its_examples_pass(admin):
    (result,) = admin.json("validate")
    assert (result["valid"], result["faults"]) == (True, [])


def test_each_profile_compiles_to_the_same_release(admin):
    """Another id would make every machine of a fleet outdated, although its admin changed nothing."""
    admin.run("deploy", "--export", "export", "--target", THIS_TARGET)
    manifest = json.loads((admin.folder / "export/artifacts/manifest.json").read_bytes())
    expected = without(load("expected/export.json"), "issued", "runtimes")
    assert narrowed(manifest, expected) == expected


def test_a_package_names_the_same_release(admin):
    built = admin.json("package", "--os", "linux", "--policy-only", "--group", "contractors", "--out", "package")
    manifest = json.loads((admin.folder / built["folder"] / "manifest.json").read_bytes())
    released = load("expected/package.json")
    expected = without(released, "version", "issued", "runtimes", "files")
    assert narrowed(manifest, expected) == expected
    assert manifest.keys() >= released.keys()
    assert [manifest[key].keys() for key in ("runtimes", "files")] == [
        released[key].keys() for key in ("runtimes", "files")
    ]


def test_hooks_json_is_the_same_on_every_system(admin):
    admin.run("generate", "--out", "build")
    for system in ("linux", "macos", "windows"):
        generated = json.loads((admin.folder / "build" / system / "hooks.json").read_bytes())
        expected = load(f"expected/hooks/{system}/hooks.json")
        # Changed on purpose: this profile is in monitor mode, where our own hook no longer fails closed.
        for entries in expected["hooks"].values():
            entries[0].pop("failClosed", None)
        assert generated == expected
