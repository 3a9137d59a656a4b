"""Hosts as data, behind the transport interface, so that a whole rollout runs without Ansible or an installer.

The logger, its accounts and the signed probe records are real. The hosts are stand-ins: test_end_to_end.py runs the
same commands through Ansible on real installs.
"""

from dataclasses import dataclass
from typing import NamedTuple

from fleet.config.host import Host
from fleet.config.load import load_settings
from fleet.formats.messages import Answer, Check, Failure
from fleet.formats.release import Release
from fleet.rollout.deploy import deploy, deploy_pending
from fleet.rollout.preview import preview
from fleet.rollout.push import Push
from fleet.rollout.results import NOT_INSTALLED, HostResult, Report, installer_result
from fleet.rollout.transport import Inventory
from tests.support.project import NO_DESTROY
from tests.support.trail import TrailMachine

TARGET = "linux-x86_64"


class Version(NamedTuple):
    release: Release
    runtime: str


@dataclass
class SimulatedHost:
    name: str
    asleep: bool = False
    refuses_login: bool = False
    # Its installer fails with this cause, and changes nothing.
    failure: str = ""
    # Called when its job starts.
    on_job: object = None
    key: TrailMachine | None = None
    account: str = ""
    current: Version | None = None
    previous: Version | None = None
    # When its release was chosen.
    issued: int = 0
    # What doctor finds wrong.
    fault: Check | None = None

    def has_rule(self, rule=NO_DESTROY["id"]):
        return any(each.id == rule for each in self.current.release.policy.rules)

    def facts(self):
        return self.key and self.key.facts()


class Simulation:
    """An inventory of simulated hosts, and the transport to them."""

    def __init__(self, project):
        self.project, self.hosts, self.groups = project, {}, {}
        # The runtime of "this version of fleet".
        self.runtime = "t1"
        self._limit, self._rounds = (), []

    def add(self, *names, **groups):
        self.hosts |= {name: SimulatedHost(name) for name in names}
        self.groups |= groups
        return [self.hosts[name] for name in names]

    def sleep(self, *names):
        """All the others wake."""
        for host in self.hosts.values():
            host.asleep = host.name in names

    def waves(self, function, **options):
        """Run `function`, and return its result with the hosts of each round of installs, as one word."""
        self._rounds = []
        return function(**options), self._rounds

    def push(self, limit=(), report=None, **options):
        """`limit` holds host names."""
        self._limit, config = limit, load_settings(self.project.folder / "fleet.yaml")
        return Push(self, self.project.db, config, {TARGET: self.runtime}, report or Report(), 0, **options)

    def command(self, function, *arguments, limit=(), succeeds=True, **options):
        """Run a rollout's function as its command does. The report gains `states` and `steps`."""
        steps = []
        report = Report(on_step=steps.append)
        function(self.push(limit, report), *arguments, **options)
        is_pending = function is deploy_pending or options.get("pending")
        assert report.finish(may_reach_none=is_pending) == succeeds, report
        report.steps, report.states = steps, {host: result.state for host, result in report.results.items()}
        return report

    def deploy(self, **options):
        return self.command(deploy, no_tokens, **options)

    def pending(self, **options):
        return self.command(deploy_pending, no_tokens, **options)

    def check(self, pending=False, **options):
        return self.command(preview, no_tokens, pending=pending, force=False, **options)

    def inventory(self):
        hosts = [
            Host(name, sorted(group for group, members in self.groups.items() if name in members))
            for name in sorted(self._limit or self.hosts)
        ]
        return Inventory(hosts, {"all": list(self.hosts), **self.groups})

    def run(self, jobs, *, on_start=None, on_result=None, credential_for=None):
        results = {}
        if installs := "".join(name for name, job in jobs.items() if job.uploads):
            self._rounds.append(installs)
        for name, job in jobs.items():
            if on_start:
                on_start(name)
            results[name] = self._result(self.hosts[name], job, credential_for)
            if on_result:
                on_result(results[name])
        return results

    def _result(self, host, job, credential_for):
        if host.asleep:
            return HostResult(host.name, "unreachable", "Connection refused")
        if host.refuses_login:
            return HostResult(host.name, "failed", "Permission denied")
        if not (job.uploads or (job.runtimes and host.current)):
            return HostResult(host.name, "unchanged", NOT_INSTALLED, target=TARGET)
        if host.on_job:
            host.on_job()
        answer = Answer(changes=[], notices=[], before=host.facts())
        if job.request.check:
            answer.installed_release = host.current.release
            answer.previous_release = host.previous and host.previous.release
            answer.changes += ["release"] * (job.request.release not in (None, host.current.release))
        elif job.request.action == "uninstall":
            host.key, host.account, host.current, host.previous = None, "", None, None
            answer.changes.append("removed")
        elif job.request.action == "status":
            answer.checks = [host.fault] if host.fault else []
        else:
            self._converge(host, job, answer, credential_for)
        answer.machine = host.facts()
        return installer_result(host.name, answer)

    def _converge(self, host, job, answer, credential_for):
        account = credential_for(host.name).username if job.renew or not host.account else host.account
        if host.failure:
            answer.failure = Failure(host.failure)
            return
        wanted = host.current
        if job.request.action == "install":
            wanted = Version(job.request.release, job.uploads[TARGET])
            if job.request.issued < host.issued and wanted != host.current and not job.request.force:
                answer.failure = Failure(f"This machine has a newer install (release {host.current.release.id}).")
                return
            host.issued = job.request.issued if job.request.force else max(host.issued, job.request.issued)
        elif job.request.action == "rollback":
            assert (job.request.undo_release, job.request.undo_runtime) == (wanted.release.id, wanted.runtime)
            wanted = host.previous
        answer.changes += ["release"] * (wanted != host.current) + ["logger credential"] * (account != host.account)
        if wanted != host.current:
            host.current, host.previous = wanted, host.current
        host.account, host.key = account, host.key or TrailMachine(self.project.db, host.name, bound=False)
        host.key.standing |= {"release": wanted.release.id, "runtime": wanted.runtime, "account": account}
        if wanted.release.logger.uri == self.project.logger["uri"]:
            answer.probe = host.key.log("probe")["_id"]
            host.key.check_in()
        else:
            answer.probe = f"{host.name} sent it elsewhere"


def no_tokens(release):
    return {}
