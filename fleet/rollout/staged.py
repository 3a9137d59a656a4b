"""Running a rollout: the preflight, each wave in turn, and the undo when too many hosts fail."""

import time
from collections.abc import Mapping

from fleet.rollout.plan.context import WAITING
from fleet.rollout.plan.goal import Goal, undo_job
from fleet.rollout.plan.halting import RolloutTally, add_results, why_halt, why_superseded
from fleet.rollout.plan.outcomes import after_undo, count_first_installs
from fleet.rollout.plan.selection import Selection, needs_preflight
from fleet.rollout.plan.waves import empty_groups, plan_waves, small_wave
from fleet.rollout.push import Push
from fleet.store.desired import read_desired
from fleet.wording import counted

# A large wave is checked after this many times `forks` hosts, so that it halts early.
BATCH_IN_FORKS = 5
# `--pending` leaves waiting hosts alone only while their mark is fresh.
MARK_WAITING_EVERY_S = 600


class Halt(Exception):
    def __init__(self, reason: str, *, undo: bool) -> None:
        self.reason, self.undo = reason, undo


class StagedRollout:
    def __init__(self, push: Push, selection: Selection, goals: Mapping[str, Goal], *, force: bool = False) -> None:
        self._push, self._report, self._settings = push, push.report, push.context.config.rollout
        self._selection, self._goals, self._force = selection, goals, force
        self._waves = plan_waves([push.context.hosts[host] for host in selection.hosts], self._settings.waves)
        self._last_marked = 0.0
        self.tally = RolloutTally(tried=selection.healthy, is_proven=selection.healthy > 0)

    def run(self) -> None:
        """Bring the hosts to their goals. A rollout that stops early raises Halt, after any undo."""
        for name in empty_groups(self._settings.waves, self._push.context.members):
            self._report.notes.append(f"The wave {name} is empty: the inventory has no host in such a group.")
        self._report.expect(self._selection.hosts)
        self._mark_waiting()
        try:
            left_out = self._preflight()
            for number, wave in enumerate(self._waves, 1):
                self._run_wave([host for host in wave if host not in left_out], number)
        except Halt as halt:
            self._report.halted = halt.reason
            if halt.undo:
                self._undo()
            raise
        finally:
            for number, wave in enumerate(self._waves, 1):
                self._push.save_progress(wave, self._goals, number)

    def _mark_waiting(self) -> None:
        self._last_marked = time.monotonic()
        for number, wave in enumerate(self._waves, 1):
            untried = [host for host in wave if self._report.results[host].state == "skipped"]
            self._push.save_progress(untried, self._goals, number, WAITING)

    def _preflight(self) -> set[str]:
        """Try the login on hosts that are new or failed last time, and return those to leave out."""
        hosts = [host for host in self._selection.hosts if needs_preflight(self._push.context, host)]
        if hosts:
            self._report.on_step(f"Preflight: {counted(len(hosts), 'host')}")
        return set(hosts) - set(self._push.reach(hosts))

    def _run_wave(self, wave: list[str], number: int) -> None:
        title = f"Wave {number} of {len(self._waves)}"
        if wave and number > 1 and not self.tally.is_proven:
            wave = self._push.reach(wave)
            while wave and not self.tally.is_proven:
                small = small_wave(wave)
                self._report.on_step(f"{title}: no host has proved the release yet, so {len(small)} first")
                self._run_hosts(small, number)
                wave = wave[len(small) :]
        if wave:
            self._report.on_step(f"{title}: {counted(len(wave), 'host')}")
            self._run_hosts(wave, number)

    def _run_hosts(self, hosts: list[str], number: int) -> None:
        push, size = self._push, BATCH_IN_FORKS * self._settings.forks
        self.tally = self.tally._replace(tried=self.tally.tried + len(hosts))
        for start in range(0, len(hosts), size):
            batch = hosts[start : start + size]
            self._stop_if_superseded(batch)
            if time.monotonic() - self._last_marked > MARK_WAITING_EVERY_S:
                self._mark_waiting()
            results = push.send(push.install_jobs(batch, self._goals, force=self._force))
            self.tally = add_results(self.tally, results, self._goals, self._selection.excused)
            push.save_progress(batch, self._goals, number)
            if reason := why_halt(self.tally, self._settings.max_failures, number):
                raise Halt(reason, undo=True)

    def _stop_if_superseded(self, hosts: list[str]) -> None:
        desired = read_desired(self._push.db)
        for host in hosts:
            if reason := why_superseded(self._goals[host], self._push.context.choice_of(host, desired)):
                raise Halt(reason, undo=False)

    def _undo(self) -> None:
        report, jobs = self._report, {host: undo_job(facts) for host, facts in self.tally.switched.items()}
        if jobs:
            report.on_step(f"Halted. Taking {counted(len(jobs), 'host')} back")
        self._push.transport.run(jobs, on_result=lambda undo: report.add(after_undo(report.results[undo.host], undo)))
        if kept := count_first_installs(report.results.values()):
            report.notes.append(f"{counted(kept, 'first install')} had no earlier release to go back to, and stayed.")
