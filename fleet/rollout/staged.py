"""A staged rollout: preflight, wave after wave on real health, and the undo when too many hosts fail."""

import time
from collections.abc import Collection

from fleet.formats.messages import Request
from fleet.rollout.push import WAITING, Push
from fleet.rollout.results import GOOD, HostResult
from fleet.rollout.transport import CURRENT, Job
from fleet.rollout.waves import allowed_failures, plan_waves, small_wave
from fleet.store.desired import read_desired
from fleet.wording import counted

# A large wave is judged after this many times `forks` hosts, so that it halts early.
BATCH_IN_FORKS = 5
# `--pending` keeps away from waiting hosts only while their mark is fresh.
MARK_WAITING_EVERY_S = 600


class Halt(Exception):
    def __init__(self, reason: str, *, undo: bool) -> None:
        self.reason, self.undo = reason, undo


class StagedRollout:
    def __init__(
        self,
        push: Push,
        *,
        force: bool = False,
        healthy: int = 0,
        excused: Collection[str] = (),
    ) -> None:
        """`healthy` hosts are known to run their goal already. The failure of an `excused` one does not count."""
        self._push, self._report, self._force, self._excused = push, push.report, force, excused
        self._is_proven = healthy > 0
        self._tried = healthy
        self._failures: list[str] = []
        self._waves: list[list[str]] = []
        self._marked = 0.0
        # Host -> the request that takes it back.
        self.switched: dict[str, Request] = {}

    def run(self, hosts: list[str]) -> None:
        """Raises Halt, after any undo."""
        push = self._push
        waves = self._waves = plan_waves([push.hosts[host] for host in hosts], push.config.rollout.waves)
        groups = push.inventory.groups
        for name in push.config.rollout.waves:
            if isinstance(name, str) and not name.endswith("%") and not groups.get(name):
                self._report.notes.append(f"The wave {name} is empty: the inventory has no host in such a group.")
        self._report.expect(hosts)
        self._mark_waiting()
        try:
            left_out = self._preflight(hosts)
            for number, wave in enumerate(waves, 1):
                self._run_wave([host for host in wave if host not in left_out], number, len(waves))
        except Halt as halt:
            self._report.halted = halt.reason
            if halt.undo:
                self._undo()
            raise
        finally:
            for number, wave in enumerate(waves, 1):
                push.save_progress(wave, number)

    def _mark_waiting(self) -> None:
        self._marked = time.monotonic()
        for number, wave in enumerate(self._waves, 1):
            untried = [host for host in wave if self._report.results[host].state == "skipped"]
            self._push.save_progress(untried, number, WAITING)

    def _preflight(self, hosts: list[str]) -> set[str]:
        """Hosts that let us in last time are spared the round trip."""
        push = self._push
        failed_before = {host for host, entry in push.progress.items() if entry.state == "failed"}
        doubtful = [host for host in hosts if not push.registry.is_bound(host) or host in failed_before]
        if doubtful:
            self._report.on_step(f"Preflight: {counted(len(doubtful), 'host')}")
        return set(doubtful) - set(push.reach(doubtful))

    def _run_wave(self, wave: list[str], number: int, count: int) -> None:
        title = f"Wave {number} of {count}"
        if wave and number > 1 and not self._is_proven:
            wave = self._push.reach(wave)
            while wave and not self._is_proven:
                small = small_wave(wave)
                self._report.on_step(f"{title}: no host has proved the release yet, so {len(small)} first")
                self._run_hosts(small, number)
                wave = wave[len(small) :]
        if wave:
            self._report.on_step(f"{title}: {counted(len(wave), 'host')}")
            self._run_hosts(wave, number)

    def _run_hosts(self, hosts: list[str], number: int) -> None:
        push, rollout = self._push, self._push.config.rollout
        size = BATCH_IN_FORKS * rollout.forks
        self._tried += len(hosts)
        for start in range(0, len(hosts), size):
            batch = hosts[start : start + size]
            self._stop_if_overtaken(batch)
            if time.monotonic() - self._marked > MARK_WAITING_EVERY_S:
                self._mark_waiting()
            jobs = {host: push.install_job(host, force=self._force) for host in batch}
            for result in push.send(jobs):
                self._count(result)
            push.save_progress(batch, number)
            if len(self._failures) > allowed_failures(rollout.max_failures, self._tried):
                first = self._report.results[self._failures[0]]
                reason = f"{len(self._failures)} of {counted(self._tried, 'host')} failed by wave {number}"
                raise Halt(
                    f"{reason}, past max_failures ({rollout.max_failures}). {first.host}: {first.reason}", undo=True
                )

    def _count(self, result: HostResult) -> None:
        goal, answer = self._push.goals[result.host], result.answer
        before, after = (answer.before, answer.machine) if answer else (None, None)
        if before and after and (before.release, before.runtime) != (after.release, after.runtime):
            self.switched[result.host] = Request(
                action="rollback", undo_release=after.release, undo_runtime=after.runtime
            )
        ran_it_already = before and before.release == goal.release.id and before.runtime in goal.runtimes.values()
        if result.state in GOOD:
            self._is_proven = True
        elif result.state == "unreachable" or not answer or ran_it_already or result.host in self._excused:
            # It says nothing about the release.
            self._tried -= 1
        else:
            self._failures.append(result.host)

    def _stop_if_overtaken(self, hosts: list[str]) -> None:
        push, desired = self._push, read_desired(self._push.db)
        for host in hosts:
            chosen, goal = push.choice_of(host, desired), push.goals[host]
            if chosen is None:
                raise Halt("It has since been rolled back.", undo=False)
            if chosen.release != goal.release.id or not chosen.runtimes.items() <= goal.runtimes.items():
                raise Halt(f"{chosen.set_by} has since chosen release {chosen.release}.", undo=False)
            if chosen.halted:
                raise Halt(f"Another deploy halted it: {chosen.halted}", undo=False)

    def _undo(self) -> None:
        report = self._report
        if self.switched:
            report.on_step(f"Halted. Taking {counted(len(self.switched), 'host')} back")

        def take(undo: HostResult) -> None:
            result = report.results[undo.host]
            if undo.state in GOOD and undo.answer and undo.answer.machine:
                back = f"It is back on release {undo.answer.machine.release}."
                if result.state == "failed":
                    report.add(result._replace(reason=f"{result.reason} {back}", answer=undo.answer))
                else:
                    report.add(undo._replace(state="undone", reason=back))
            else:
                report.add(result.failed(f"It still runs the halted release. {undo.reason}", "Run `fleet rollback`."))

        self._push.transport.run(
            {host: Job(request, [CURRENT]) for host, request in self.switched.items()},
            on_result=take,
        )
        answers = [result.answer for result in report.results.values() if result.answer]
        if kept := sum(bool(answer.machine) and not answer.before for answer in answers):
            report.notes.append(f"{counted(kept, 'first install')} had no earlier release to go back to, and stayed.")
