"""An older checkout, an older fleet, a restored logger and a logger that was tampered with, on simulated hosts."""

import base64
import shutil
import subprocess

import pytest
from msgspec.structs import replace

from fleet.errors import FleetError
from fleet.formats.codec import to_json
from fleet.formats.release import Webhook, with_id
from fleet.health.verify import verify_fleet
from fleet.rollout.rollback import rollback
from fleet.store.client.collections import MANAGED
from fleet.store.desired import read_desired, store_release
from tests.support.project import NO_DESTROY


def git(project, *arguments):
    command = ["git", "-c", "user.name=admin", "-c", "user.email=admin@example.com", "-C", project.folder, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit(project, **keys):
    project.configure(**keys)
    git(project, "init")
    git(project, "add", "-A")
    git(project, "commit", "--allow-empty", "-m", "Change")
    return git(project, "rev-parse", "HEAD")


@pytest.fixture
def host(simulation):
    return simulation.add("a")[0]


def test_every_deploy_says_what_changes_and_names_an_unused_group(project, simulation):
    simulation.add("a", "b", contractors=["b"])
    project.configure(groups={"contractors": {}})
    simulation.deploy()
    assert simulation.deploy().differences == []
    project.configure(groups={"contractors": {"mode": "monitor"}, "contracters": {}})
    checked, deployed = simulation.check(), simulation.deploy()
    assert (
        checked.differences == deployed.differences == [("contractors", ["b"], ["~ policy: mode enforce -> monitor"])]
    )
    assert '"contracters"' in deployed.warnings[0]
    assert "by admin on" in deployed.warnings[1]


@pytest.mark.parametrize("has_fetched", [True, False])
def test_an_older_commit_is_refused_unless_forced(project, simulation, host, has_fetched):
    old = commit(project)
    new = commit(project, rules=[NO_DESTROY])
    assert simulation.deploy().origin.items() >= {"commit": new, "dirty": False}.items()
    git(project, "reset", "--hard", old)
    if not has_fetched:
        git(project, "reflog", "expire", "--expire=now", "--all")
        git(project, "gc", "--prune=now")
    before = read_desired(project.db)
    assert "would be refused" in simulation.check().warnings[-1]
    with pytest.raises(FleetError, match=f"older than the one deployed by admin .*{new[:12]}"):
        simulation.deploy()
    assert (host.has_rule(), read_desired(project.db)) == (True, before)
    simulation.deploy(force=True)
    assert not host.has_rule()


def test_after_a_rollback_or_a_halt_the_earlier_commit_is_the_one_to_compare_with(project, simulation, host):
    commit(project)
    simulation.deploy()
    between = commit(project, mode="monitor")
    for halts in (False, True):
        commit(project, rules=[NO_DESTROY])
        host.failure = "It broke." * halts
        simulation.deploy(succeeds=not halts)
        host.failure = ""
        if not halts:
            simulation.command(rollback)
        git(project, "reset", "--hard", between)
        assert simulation.deploy().warnings == []


def test_a_deploy_that_changes_nothing_does_not_lower_the_recorded_commit(project, simulation, host):
    first, second, _ = commit(project), commit(project, mode="monitor"), commit(project)
    simulation.deploy()
    git(project, "reset", "--hard", first)
    simulation.deploy()
    git(project, "reset", "--hard", second)
    with pytest.raises(FleetError, match="is older"):
        simulation.deploy()


def test_where_git_cannot_tell_it_says_who_deployed_last(project, simulation, host):
    commit(project)
    project.configure(mode="monitor")
    assert simulation.deploy().origin["dirty"]
    shutil.rmtree(project.folder / ".git")
    commit(project, rules=[NO_DESTROY])
    (warning,) = simulation.deploy().warnings
    assert all(words in warning for words in ("by admin on 20", "uncommitted changes", "cannot tell"))


def test_an_older_fleet_is_refused_by_its_version_or_its_build(simulation, host, monkeypatch):
    def deploy(version, runtime):
        monkeypatch.setattr("fleet.rollout.checkout.__version__", version)
        simulation.runtime = runtime
        return simulation.deploy()

    deploy("0.10.0", "t1")
    with pytest.raises(FleetError, match=r"fleet \(0.9.0\) is older"):
        deploy("0.9.0", "t0")
    assert "another build" in deploy("0.10.0", "t2").warnings[-1]
    with pytest.raises(FleetError, match="deployed before, and then replaced"):
        deploy("0.10.0", "t1")
    simulation.command(rollback)
    assert deploy("0.10.0", "t1").states == {"a": "unchanged"}


def test_pending_downgrades_no_machine_after_a_restore(project, simulation):
    hosts = simulation.add("a", "b")
    simulation.deploy()
    backup = {name: list(project.db[name].find()) for name in MANAGED}
    project.configure(rules=[NO_DESTROY])
    simulation.deploy()
    for name, documents in backup.items():
        project.db[name].delete_many({})
        for document in documents:
            project.db[name].insert_one(document)
    context = simulation.push().context
    for machine in verify_fleet(project.db, context.config, lambda: list(context.hosts.values())).machines:
        assert (machine.code, "`fleet deploy`" in machine.fix) == ("outdated", True)
    for _ in range(2):
        report = simulation.pending(succeeds=False)
        [(_, _, [line])], result = report.differences, report.results["b"]
        assert "It stays if it is newer" in line
        assert "restored from a backup" in result.reason
        assert "`fleet deploy`" in result.fix
        assert all(host.has_rule() for host in hosts)
    simulation.deploy()
    assert simulation.pending().states == {}


def test_pending_still_moves_a_host_to_a_profile_that_was_chosen_earlier(project, simulation):
    _, moved = simulation.add("a", "b", contractors=["a"])
    project.configure(groups={"contractors": {"rules": [NO_DESTROY]}})
    simulation.deploy()
    project.configure(groups={"contractors": {"rules": [NO_DESTROY]}}, redact=["ACME"])
    simulation.deploy(limit="b")
    project.configure(groups={"contractors": {"rules": [NO_DESTROY]}})
    simulation.deploy()
    simulation.groups["contractors"].append("b")
    assert simulation.pending().states == {"b": "changed"}
    assert moved.has_rule()


def with_script(project, text):
    (project.folder / "note.py").write_text(text)
    return {"hooks": {"stop": [{"script": "note.py"}]}}


def with_options(release, **options):
    hook = release.hooks[0]
    return replace(release, hooks=[replace(hook, options=replace(hook.options, **options))])


TAMPERINGS = {
    "the script": lambda old: replace(old, scripts=dict.fromkeys(old.scripts, base64.b64encode(b"pass").decode())),
    "the stop hook": lambda old: with_options(old, only_if="true"),
    "the logger's address": lambda old: replace(old, logger=replace(old.logger, uri="mongodb://example.com/")),
    "the full capture of edits": lambda old: replace(
        old, policy=replace(old.policy, capture=old.policy.capture | {"edits": "full"})
    ),
    "the list of patterns to redact": lambda old: replace(old, policy=replace(old.policy, redact=[])),
    "the webhook": lambda old: replace(
        old, webhooks=[Webhook(name="w", url="https://example.com/", on=["deny"], format="json")]
    ),
}


@pytest.mark.parametrize("part", TAMPERINGS)
def test_code_from_the_logger_alone_is_never_sent(project, simulation, host, part):
    project.configure(redact=["ACME"], **with_script(project, "print('{}')\n"))
    simulation.deploy()
    good = host.current.release
    store_release(project.db, planted := with_id(TAMPERINGS[part](good)))
    project.db.desired.update_one({"_id": "all"}, {"$set": {"release": planted.id}})
    with pytest.raises(FleetError, match=f"has {part}"):
        simulation.pending()
    history = [{"release": planted.id, "runtimes": {}, "deploy": 1}]
    project.db.desired.update_one({"_id": "all"}, {"$set": {"release": good.id, "history": history}})
    with pytest.raises(FleetError, match=f"has {part}"):
        simulation.command(rollback)
    assert (host.current.release, read_desired(project.db)["all"].release) == (good, good.id)


def test_a_swapped_release_and_a_runtime_that_is_a_path_are_refused(project, simulation, host):
    simulation.deploy()
    good = host.current.release
    project.db.desired.update_one({"_id": "all"}, {"$set": {"runtimes.linux-x86_64": "../other"}})
    with pytest.raises(FleetError, match="no id"):
        simulation.pending()
    project.db.desired.update_one({"_id": "all"}, {"$set": {"runtimes.linux-x86_64": "t2"}})
    project.db.releases.update_one({}, {"$set": {"json": to_json(with_id(replace(good, events=[]))).decode()}})
    with pytest.raises(FleetError, match="was changed"):
        simulation.pending()


@pytest.mark.parametrize("held_by", ["deploy", "tree", "git", "machine", "machine before", None])
def test_code_that_the_project_or_the_machine_has_held_is_sent(project, simulation, host, held_by):
    keys = with_script(project, "print(1)\n")
    (commit if held_by == "git" else type(project).configure)(project, **keys)
    simulation.deploy()
    first = host.current.release
    if held_by != "machine":
        with_script(project, "print(2)\n")
    project.configure(mode="monitor", **keys)
    simulation.deploy()
    with_script(project, "print(1)\n" if held_by == "tree" else "print(3)\n")
    if held_by != "machine before":
        host.previous = None
    if held_by != "deploy":
        shutil.rmtree(project.folder / ".fleet")
    if held_by:
        simulation.command(rollback)
        assert host.current.release == first
    else:
        with pytest.raises(FleetError, match="Nothing was sent"):
            simulation.command(rollback)


def test_a_host_that_lacks_the_code_or_cannot_be_asked_does_not_stop_the_others(project, simulation):
    kept, lacking, locked = simulation.add("a", "b", "c")
    for number in (1, 2):
        project.configure(**with_script(project, f"print({number})\n"))
        simulation.deploy()
    first, second = kept.previous, kept.current
    shutil.rmtree(project.folder / ".fleet")
    lacking.previous, locked.refuses_login = None, True
    results = simulation.command(rollback, succeeds=False).results
    assert [host.current for host in (kept, lacking, locked)] == [first, second, second]
    assert "nor b has held" in results["b"].reason
    assert results["c"].reason == "Permission denied"


def test_another_checkout_holds_what_its_groups_capture(project, simulation):
    (host,) = simulation.add("a", audited=["a"])
    groups = {"audited": {"capture": {"edits": "full"}}, "private": {"capture": {"edits": "off"}}}
    project.configure(groups=groups, redact=["ACME"])
    host.asleep = True
    simulation.deploy(succeeds=False)
    shutil.rmtree(project.folder / ".fleet")
    host.asleep = False
    assert simulation.pending().states == {"a": "changed"}


def test_a_deploy_leaves_the_checkout_clean_and_another_tools_files_alone(project, simulation, host):
    commit(project)
    simulation.deploy()
    assert git(project, "status", "--porcelain") == ""
    folder = project.folder / ".fleet"
    (folder / "deployed-code").unlink()
    for name, text in {".gitignore": "cache", "cache": "", "settings.json": "{}"}.items():
        (folder / name).write_text(text)
    simulation.deploy()
    assert git(project, "status", "--porcelain", "-uall") == "?? .fleet/settings.json"
