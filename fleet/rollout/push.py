"""Sending jobs to hosts, and believing only those whose probe record reaches the logger."""

import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from fleet.config.compile import policy_groups, profile_name
from fleet.config.schema import Config
from fleet.errors import FleetError
from fleet.formats.messages import Request
from fleet.formats.release import Release
from fleet.health.desired import DesiredState, choice_for
from fleet.rollout.registry import Registry
from fleet.rollout.results import GOOD, HostResult, Report
from fleet.rollout.transport import REACH, STATUS, Job, Transport, runtime_folders
from fleet.store.client.connection import Database
from fleet.store.desired import Desired, Progress, read_progress, set_progress
from fleet.trail.search import sound_ids
from fleet.wording import span

# Progress states besides those of a result.
WAITING, UNINSTALLED = "waiting", "uninstalled"
_POLL_S = 0.05
_LOOK_EVERY_S = 1


class Goal(NamedTuple):
    """What a host is to run."""

    release: Release
    # Target -> runtime id.
    runtimes: dict[str, str]
    issued: int
    tokens: dict[str, str]


class Push:
    def __init__(
        self,
        transport: Transport,
        db: Database,
        config: Config,
        report: Report,
        probe_timeout_s: float = 0,
        *,
        other_inventory: bool = False,
    ) -> None:
        self.transport, self.db, self.config, self.report = transport, db, config, report
        self.registry = Registry(db, config)
        self.progress = {entry.host: entry for entry in read_progress(db)}
        self.inventory = transport.inventory()
        self.hosts = {host.name: host for host in self.inventory.hosts}
        if not self.hosts:
            raise FleetError("The inventory has no hosts.", "Add the machines to it.")
        # Whether hosts were left out on purpose. What is then chosen is chosen for these hosts alone.
        self.is_partial = len(self.hosts) < len(self.inventory.groups["all"]) or (
            other_inventory and any(self.registry.is_bound(host) for host in self.progress.keys() - self.hosts.keys())
        )
        self.goals: dict[str, Goal] = {}
        self._probe_timeout_s = probe_timeout_s
        # Probe's id -> the result that waits for it.
        self._unproven: dict[str, HostResult] = {}
        self._looked = 0.0

    def groups_of(self, host: str) -> list[str]:
        return policy_groups(self.config, self.hosts[host].groups)

    def profile_of(self, host: str) -> str:
        return profile_name(self.groups_of(host))

    def choice_of(self, host: str, desired: DesiredState) -> Desired | None:
        return choice_for(desired, self.hosts[host], self.profile_of(host))

    def was_uninstalled(self, host: str) -> bool:
        return host in self.progress and self.progress[host].state == UNINSTALLED

    def without_revoked(self, hosts: Iterable[str]) -> list[str]:
        """Whoever holds a revoked machine must not get a new credential by wiping it."""
        allowed = []
        for host in hosts:
            if self.registry.is_revoked(host) and not self.was_uninstalled(host):
                fix = f"To take it back, run `fleet uninstall --force --limit {host}`, then deploy."
                self.report.add(HostResult(host, "skipped", "It was revoked.", fix))
            else:
                allowed.append(host)
        return allowed

    def install_job(self, host: str, *, force: bool = False) -> Job:
        goal = self.goals[host]
        request = Request(
            action="install",
            release=goal.release,
            tokens=goal.tokens,
            label=host,
            groups=self.groups_of(host),
            issued=goal.issued,
            force=force,
        )
        return Job(request, runtime_folders(goal.runtimes), goal.runtimes, self.registry.needs_renewal(host))

    def reach(self, hosts: list[str]) -> list[str]:
        """Those that are awake and let us in. The others get their result."""

        def take(result: HostResult) -> None:
            if result.state not in GOOD:
                self.report.add(result)

        results = self.transport.run(dict.fromkeys(hosts, REACH), on_result=take)
        return [host for host in hosts if results[host].state in GOOD]

    def send(self, jobs: Mapping[str, Job]) -> list[HostResult]:
        self._looked = time.monotonic()
        credential_for = self.registry.credential_for
        self.transport.run(jobs, on_start=self.report.begin, on_result=self._take, credential_for=credential_for)
        self.registry.drop_replaced()
        deadline, pause = time.monotonic() + self._probe_timeout_s, _POLL_S
        while self._look_for_probes() and time.monotonic() < deadline:
            time.sleep(pause)
            pause = min(pause * 1.2, _LOOK_EVERY_S)
        self._fail_unproven()
        return [self.report.results[host] for host in jobs]

    def save_progress(self, hosts: Iterable[str], wave: int = 0, state: str = "") -> None:
        """For `verify`, the dashboard and the next command. `state` replaces that of each host's result."""
        entries = []
        for host in hosts:
            result, profile = self.report.results[host], self.profile_of(host)
            reason = "" if state or result.state in GOOD else result.reason
            release = self.goals[host].release.id if host in self.goals else ""
            entries.append(Progress(host, profile, release, state or result.state, reason, wave))
        set_progress(self.db, entries)

    def _take(self, result: HostResult) -> None:
        if result.answer:
            try:
                self.registry.confirm(self.hosts[result.host], result.answer)
            except FleetError as error:
                result = result.failed(error.cause, error.fix)
        elif result.state in GOOD:
            self.registry.drop_unused(result.host)
        if result.state not in GOOD:
            self.report.add(result)
        elif result.answer and (probe := result.answer.probe) and probe not in self._unproven:
            self._unproven[probe] = result
            waiting = "Its installer has finished, and its probe record was still awaited."
            self.report.results[result.host] = result._replace(state="interrupted", reason=waiting)
        else:
            self.report.add(
                result.failed("Its hook was not tested." if result.answer else result.reason, "Deploy to it.")
            )
        if time.monotonic() - self._looked > _LOOK_EVERY_S:
            self._look_for_probes()

    def _look_for_probes(self) -> bool:
        """Whether any is still missing."""
        self._looked = time.monotonic()
        arrived = sound_ids(self.db, self._unproven) if self._unproven else set()
        for result in sorted(self._unproven.pop(probe) for probe in arrived):
            self.report.add(result)
        return bool(self._unproven)

    def _fail_unproven(self) -> None:
        """Ask each why, which also tells a host that has since fallen asleep."""
        asked = self.transport.run({result.host: STATUS for result in self._unproven.values()})
        self._look_for_probes()
        for result in self._unproven.values():
            status = asked[result.host]
            if status.state == "unreachable":
                self.report.add(result._replace(state="unreachable", reason=status.reason))
                continue
            checks = status.answer.checks if status.answer else []
            faults = [check for check in checks if check.state == "fail"]
            cause = f"Its probe record did not reach the logger in {span(self._probe_timeout_s)}."
            fix = faults[0].fix if faults else "Check that the machine can reach logger.uri."
            self.report.add(result.failed(" ".join([cause, *(check.detail for check in faults[:1])]), fix))
        self._unproven.clear()
