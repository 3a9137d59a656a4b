import subprocess
import sys

import pytest

from fleet.packaging.runtime.cache import cached_folder

USE = """
import sys
from fleet.packaging.runtime.cache import cached_folder
def fill(folder):
    print("filled")
    (folder / "content").write_text(sys.argv[1])
print((cached_folder("section", sys.argv[1], fill) / "content").read_text(), flush=True)
sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def section(tmp_path, monkeypatch):
    monkeypatch.setenv("FLEET_CACHE", str(tmp_path))
    return tmp_path / "runtimes" / "section"


def start(key):
    return subprocess.Popen([sys.executable, "-c", USE, key], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def use(*keys):
    for key in keys:
        start(key).communicate()


def test_processes_that_ask_at_once_build_once():
    printed = sorted(process.communicate()[0] for process in [start("a") for _ in range(4)])
    assert printed == ["a\n"] * 3 + ["filled\na\n"]


def test_stale_folders_go_but_never_one_in_use(section):
    with start("held") as holder:
        holder.stdout.readline()
        use("a", "b", "c")
        assert {folder.name for folder in section.iterdir()} == {"held", "b", "c"}
        holder.kill()
    use("b", "d")
    assert {folder.name for folder in section.iterdir()} == {"b", "d"}


def test_an_interrupted_build_is_not_taken_for_a_whole_one():
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached_folder("section", "a", interrupted)
    folder = cached_folder("section", "a", lambda folder: (folder / "whole").touch())

    assert {path.name for path in folder.iterdir()} == {"leases", "whole"}
