"""Sending jobs to hosts. A result counts as good only once the host's probe record has reached the logger."""

import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from fleet.config.load import DEFAULT_NAME
from fleet.config.settings import Settings
from fleet.errors import FleetError
from fleet.rollout.plan.context import make_context
from fleet.rollout.plan.goal import Goal, install_job
from fleet.rollout.plan.outcomes import (
    after_missing_probe,
    awaiting_probe,
    surprises,
    with_newer_install_explained,
    without_probe,
)
from fleet.rollout.registry import Registry
from fleet.rollout.results import GOOD, HostResult, Report
from fleet.rollout.transport import REACH, STATUS, Job, Transport
from fleet.store.checkins import latest_check_ins
from fleet.store.client.connection import Database
from fleet.store.desired import Progress, read_progress, set_progress
from fleet.store.live_findings import clear_live_findings
from fleet.trail.search import sound_ids

_FIRST_POLL_S = 0.05
_SLOWEST_POLL_S = 1


class Push:
    """One command's connections to the hosts and the logger, and the report that it fills."""

    def __init__(
        self,
        transport: Transport,
        db: Database,
        config: Settings,
        runtimes: dict[str, str],
        report: Report,
        probe_timeout_s: float,
        *,
        other_inventory: bool = False,
        config_file: Path | None = None,
    ) -> None:
        """`runtimes` are those of this version of fleet: target -> runtime id."""
        self.transport, self.db, self.runtimes, self.report = transport, db, runtimes, report
        # The logger is read first, while the transport is still loading the inventory.
        self.registry, progress = Registry(db, config), read_progress(db)
        self.context = make_context(
            config, transport.inventory(), self.registry.machines, progress, other_inventory=other_inventory
        )
        self.config_file = config_file.absolute() if config_file else config.folder / DEFAULT_NAME
        self._probe_timeout_s = probe_timeout_s
        # A probe record's id -> the result that waits for it.
        self._unproven: dict[str, HostResult] = {}
        self._last_poll = 0.0

    def read_check_ins(self) -> None:
        """Add to the context what each host last said that it runs."""
        context = self.context
        machines = {host: context.machines[host] for host in context.hosts if context.is_bound(host)}
        latest = latest_check_ins(self.db, {machine.id: machine.public_key for machine in machines.values()})
        found = {host: latest[machine.id].health for host, machine in machines.items() if machine.id in latest}
        self.context = context._replace(check_ins={host: health for host, health in found.items() if health})

    def install_jobs(self, hosts: Iterable[str], goals: Mapping[str, Goal], *, force: bool = False) -> dict[str, Job]:
        groups_of, needs_renewal = self.context.groups_of, self.registry.needs_renewal
        return {
            host: install_job(host, groups_of(host), goals[host], force=force, renew=needs_renewal(host))
            for host in hosts
        }

    def reach(self, hosts: list[str]) -> list[str]:
        """The hosts that answer and accept the login. The others' results go to the report."""

        def report_failure(result: HostResult) -> None:
            if result.state not in GOOD:
                self.report.add(result)

        results = self.transport.run(dict.fromkeys(hosts, REACH), on_result=report_failure)
        return [host for host in hosts if results[host].state in GOOD]

    def send(self, jobs: Mapping[str, Job]) -> list[HostResult]:
        """Run the jobs, wait for their probe records, and return the results as the report now has them."""
        self._last_poll = time.monotonic()
        self.transport.run(
            jobs, on_start=self.report.begin, on_result=self._on_result, credential_for=self.registry.credential_for
        )
        self.registry.drop_replaced()
        deadline, pause = time.monotonic() + self._probe_timeout_s, _FIRST_POLL_S
        while self._poll_probes() and time.monotonic() < deadline:
            time.sleep(pause)
            pause = min(pause * 1.2, _SLOWEST_POLL_S)
        self._fail_unproven()
        results = [self.report.results[host] for host in jobs]
        for result in results:
            self.report.notes += surprises(result, jobs[result.host], self.registry.machines.get(result.host))
        return results

    def save_progress(self, hosts: Iterable[str], goals: Mapping[str, Goal], wave: int = 0, state: str = "") -> None:
        """Store where each host stands, for `verify` and the next command. `state` replaces that of its result."""
        entries = []
        for host in hosts:
            result, profile = self.report.results[host], self.context.profile_of(host)
            reason = "" if state or result.state in GOOD else result.reason
            release = goals[host].release.id if host in goals else ""
            entries.append(Progress(host, profile, release, state or result.state, reason, wave))
        set_progress(self.db, entries)
        clear_live_findings(self.db, [entry.host for entry in entries if entry.state in GOOD])

    def _on_result(self, result: HostResult) -> None:
        if result.answer:
            try:
                self.registry.confirm(self.context.hosts[result.host], result.answer)
            except FleetError as error:
                result = result.failed(error.cause, error.fix)
        elif result.state in GOOD:
            self.registry.drop_unused(result.host)
        if result.state not in GOOD:
            self.report.add(with_newer_install_explained(result))
        elif result.answer and (probe := result.answer.probe) and probe not in self._unproven:
            self._unproven[probe] = result
            self.report.results[result.host] = awaiting_probe(result)
        else:
            self.report.add(without_probe(result))
        if time.monotonic() - self._last_poll > _SLOWEST_POLL_S:
            self._poll_probes()

    def _poll_probes(self) -> bool:
        """Report the results whose probe record has arrived. Returns whether any is still missing."""
        self._last_poll = time.monotonic()
        arrived = sound_ids(self.db, self._unproven) if self._unproven else set()
        for result in sorted(self._unproven.pop(probe) for probe in arrived):
            self.report.add(result)
        return bool(self._unproven)

    def _fail_unproven(self) -> None:
        """Run doctor's checks on each host whose record is missing, to name the cause or find that it fell asleep."""
        statuses = self.transport.run({result.host: STATUS for result in self._unproven.values()})
        self._poll_probes()
        for result in self._unproven.values():
            self.report.add(after_missing_probe(result, statuses[result.host], self._probe_timeout_s))
        self._unproven.clear()
