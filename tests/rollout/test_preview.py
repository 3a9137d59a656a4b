from msgspec.structs import replace

from fleet.config.compile import compile_release
from fleet.config.schema import Config
from fleet.formats.codec import to_document
from fleet.rollout.ansible.transport import _parse_answer
from fleet.rollout.plan.diff import release_diff


def release(folder, script, **keys):
    (folder / "note.py").write_text(script)
    config = {"version": 1, "hooks": {"stop": [{"script": "note.py"}]}, **keys}
    return compile_release(Config.model_validate(config, context={"folder": folder}))


def test_settings_and_a_scripts_lines_are_shown(tmp_path):
    old = release(tmp_path, "a = 1\nb = 2\n")
    new = release(tmp_path, "a = 1\nb = 3\n", mode="monitor", capture={"prompts": "off"}, redact=["ACME-\\d+"])
    assert list(release_diff(old, old)) == []
    assert list(release_diff(old, new)) == [
        "~ policy: mode enforce -> monitor",
        "~ policy: redact +ACME-\\d+",
        "~ capture: prompts full -> off",
        "~ hook stop script-1: script (linux, macos, windows)",
        "    @@ -1,2 +1,2 @@",
        "     a = 1",
        "    -b = 2",
        "    +b = 3",
    ]


def test_a_mangled_release_on_the_host_counts_as_none(tmp_path):
    new = release(tmp_path, "")
    assert list(release_diff(replace(new, scripts={}), new)) == list(release_diff(None, new)) != []


def test_a_release_that_cannot_be_read_does_not_fail_its_host(tmp_path):
    answer, readable = {"format": 1, "changes": ["release"], "notices": []}, release(tmp_path, "")
    for installed, expected in (({"policy": 5}, None), (to_document(readable), readable)):
        result = _parse_answer("one", {**answer, "installed_release": installed})
        assert (result.state, result.answer.installed_release) == ("changed", expected)


def test_the_answer_of_a_newer_installer_asks_for_an_upgrade():
    result = _parse_answer("one", {"format": 2, "changes": [], "notices": []})
    assert (result.state, result.fix) == ("failed", "Upgrade fleet here.")
