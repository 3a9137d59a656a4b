"""Running a rollout: the preflight, each wave and its soak in turn, and the undo after a halt."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime

from fleet.config.compile import policy_groups, profile_name
from fleet.durations import parse_duration
from fleet.rollout.denials import Move, denial_jump
from fleet.rollout.plan.canaries import awaiting_canary, no_canary_warnings, stand_ins, trial_of, will_move
from fleet.rollout.plan.context import WAITING, Trial
from fleet.rollout.plan.goal import Goal, undo_job
from fleet.rollout.plan.halting import RolloutTally, add_results, add_soak, why_halt, why_superseded
from fleet.rollout.plan.outcomes import after_soak, after_undo, count_first_installs
from fleet.rollout.plan.selection import Selection, needs_preflight
from fleet.rollout.plan.waves import empty_groups, plan_waves
from fleet.rollout.push import Push
from fleet.rollout.results import GOOD
from fleet.rollout.transport import SHOW_INSTALL, STATUS
from fleet.store.client.connection import logger_time
from fleet.store.desired import before_halts, read_desired
from fleet.wording import counted, span

# A large wave is checked after this many times `forks` hosts, so that it halts early.
BATCH_IN_FORKS = 5
# `--pending` leaves waiting hosts alone only while their mark is fresh.
MARK_WAITING_EVERY_S = 600
SOAK_CHECK_EVERY_S = 15
SOAK_LINE_EVERY_S = 60


class Halt(Exception):
    def __init__(self, reason: str, *, undo: bool) -> None:
        self.reason, self.undo = reason, undo


def _without(hosts: list[str], others: Iterable[str]) -> list[str]:
    left_out = set(others)
    return [host for host in hosts if host not in left_out]


class StagedRollout:
    def __init__(
        self,
        push: Push,
        selection: Selection,
        goals: Mapping[str, Goal],
        *,
        force: bool = False,
        accept_denials: bool = False,
    ) -> None:
        self._push, self._report, self._settings = push, push.report, push.context.config.rollout
        self._selection, self._goals, self._force = selection, goals, force
        self._waves = plan_waves([push.context.hosts[host] for host in selection.hosts], self._settings.waves)
        self._last_marked = 0.0
        self._accept_denials = accept_denials
        self._soak_s = parse_duration(self._settings.soak).total_seconds() if self._settings.soak else 0
        self._soaked: frozenset[str] = frozenset()
        # The last wave that was sent, and when each host was, by the logger's clock.
        self._wave = 0
        self._sent_at: dict[str, datetime] = {}
        # Profile -> the ids of its machines, whatever the limit.
        self._machines_of: defaultdict[str, set[str]] = defaultdict(set)
        for machine in push.context.machines.values():
            self._machines_of[profile_name(policy_groups(push.context.config, machine.groups))].add(machine.id)
        self.tally = RolloutTally(tried=selection.healthy)

    def run(self) -> None:
        """Bring the hosts to their goals. A rollout that stops early raises Halt, after any undo."""
        for name in empty_groups(self._settings.waves, self._push.context.members):
            self._report.notes.append(f"The wave {name} is empty: the inventory has no host in such a group.")
        if not any(self._waves[1:]):
            waiting = awaiting_canary(self._push.context, self._selection.hosts, self._goals, self._proven())
            self._report.warn(*no_canary_warnings(waiting))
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
        # The first wave is the admin's own choice of canaries.
        if number > 1:
            wave = self._run_canaries(wave, number, title)
        if wave:
            self._report.on_step(f"{title}: {counted(len(wave), 'host')}")
            self._run_hosts(wave, number)

    def _run_canaries(self, wave: list[str], number: int, title: str) -> list[str]:
        """Send a few hosts ahead until each profile that the wave changes is proved and soaked. Returns the rest."""
        context, results, has_asked = self._push.context, self._report.results, False
        # Hosts that turned out to run their goal already. They go with the wave.
        current: list[str] = []

        def waiting_in(hosts: list[str]) -> dict[Trial, list[str]]:
            return awaiting_canary(context, hosts, self._goals, self._proven())

        while True:
            if any(will_move(context, host, self._goals[host]) for host in wave):
                self._soak()
            if not (waiting := waiting_in(wave)):
                return sorted([*wave, *current])
            first = stand_ins(waiting)
            profiles = ", ".join(sorted({trial.profile for trial in waiting}))
            self._report.on_step(f"{title}: no host has proved the release for {profiles} yet, so {len(first)} first")
            self._run_hosts(first, number)
            wave = _without(wave, first)
            said_nothing = any(
                results[host].state in ("unreachable", *GOOD) or not results[host].answer
                for host in _without(first, self.tally.canaries)
            )
            # Find at once all the others that cannot be canaries, or a whole fleet could go three at a time.
            if said_nothing and not has_asked and (asked := [h for hosts in waiting_in(wave).values() for h in hosts]):
                awake, has_asked = self._push.reach(asked), True
                current = self._running_their_goal(awake)
                wave = _without(wave, [*_without(asked, awake), *current])

    def _running_their_goal(self, hosts: list[str]) -> list[str]:
        """By their own answer, as a check-in may be missing or out of date."""
        return [
            host
            for host, result in self._push.transport.run(dict.fromkeys(hosts, SHOW_INSTALL)).items()
            if result.answer
            and (facts := result.answer.before)
            and self._goals[host].is_met_by(facts.release, facts.runtime)
        ]

    def _trial_of(self, host: str) -> Trial:
        return trial_of(self._push.context, host, self._goals[host])

    def _proven(self) -> set[Trial]:
        return {*self._selection.proven, *map(self._trial_of, self.tally.canaries)}

    def _run_hosts(self, hosts: list[str], number: int) -> None:
        push, size = self._push, BATCH_IN_FORKS * self._settings.forks
        self.tally, self._wave = self.tally._replace(tried=self.tally.tried + len(hosts)), number
        for start in range(0, len(hosts), size):
            batch = hosts[start : start + size]
            self._stop_if_superseded(batch)
            self._renew_waiting()
            self._sent_at |= dict.fromkeys(batch, logger_time(push.db))
            results = push.send(push.install_jobs(batch, self._goals, force=self._force))
            self.tally = add_results(self.tally, results, self._goals, self._selection.excused)
            push.save_progress(batch, self._goals, number)
            self._halt_on_failures()
            self._halt_on_denials()

    def _soak(self) -> None:
        """Watch the hosts that have moved since the last soak, then check every host that has moved."""
        # `--pending` does not wait for a release that healthy hosts of the profile run already.
        fresh = [h for h in self.tally.canaries - self._soaked if self._trial_of(h) not in self._selection.proven]
        if not (self._soak_s and fresh):
            return
        end, next_line = time.monotonic() + self._soak_s, 0.0
        while (left := end - time.monotonic()) > 0:
            if time.monotonic() >= next_line:
                self._report.on_step(
                    f"Soak: watching {counted(len(self.tally.canaries), 'host')}, {span(math.ceil(left))} left."
                    " Ctrl-C halts the rollout."
                )
                next_line = time.monotonic() + max(SOAK_LINE_EVERY_S, self._soak_s / 20)
            time.sleep(min(left, SOAK_CHECK_EVERY_S))
            self._stop_if_superseded(fresh)
            self._renew_waiting()
            self._halt_on_denials()
        self._soaked = self.tally.canaries
        self._check_again(sorted(self._soaked))

    def _check_again(self, hosts: list[str]) -> None:
        report, check_ins, results = self._report, self._push.context.check_ins, []
        report.on_step(f"Soak: checking {counted(len(hosts), 'host')} again")
        for host, status in self._push.transport.run(dict.fromkeys(hosts, STATUS)).items():
            earlier_faults = [problem.code for problem in check_ins[host].problems] if host in check_ins else []
            results.append(after_soak(report.results[host], status, earlier_faults))
        report.add(*(result for result in results if result.state == "failed"))
        self.tally = add_soak(self.tally, results)
        self._halt_on_failures()

    def _halt_on_failures(self) -> None:
        if reason := why_halt(self.tally, self._settings.max_failures, self._wave):
            raise Halt(reason, undo=True)

    def _halt_on_denials(self) -> None:
        if self._accept_denials:
            return
        context, moved = self._push.context, dict[str, dict[str, Move]]()
        for host in {*self.tally.canaries, *self.tally.switched}:
            if (answer := self._report.results[host].answer) and answer.machine:
                move = Move(self._goals[host].release.id, self._sent_at[host])
                moved.setdefault(context.profile_of(host), {})[answer.machine.id] = move
        for profile, moves in sorted(moved.items()):
            if reason := denial_jump(self._push.db, profile, moves, self._machines_of[profile] - moves.keys()):
                raise Halt(reason, undo=True)

    def _renew_waiting(self) -> None:
        if time.monotonic() - self._last_marked > MARK_WAITING_EVERY_S:
            self._mark_waiting()

    def _stop_if_superseded(self, hosts: list[str]) -> None:
        desired = read_desired(self._push.db)
        earlier = before_halts(desired)
        for host in hosts:
            chosen = self._push.context.choice_of(host, desired)
            if chosen and chosen.halted and host in self._selection.halted:
                chosen = self._push.context.choice_of(host, earlier)
            if reason := why_superseded(self._goals[host], chosen):
                raise Halt(reason, undo=False)

    def _undo(self) -> None:
        report, jobs = self._report, {host: undo_job(facts) for host, facts in self.tally.switched.items()}
        if jobs:
            report.on_step(f"Halted. Taking {counted(len(jobs), 'host')} back")
        self._push.transport.run(jobs, on_result=lambda undo: report.add(after_undo(report.results[undo.host], undo)))
        if kept := count_first_installs(report.results.values()):
            report.notes.append(f"{counted(kept, 'first install')} had no earlier release to go back to, and stayed.")
