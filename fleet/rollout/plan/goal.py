"""What a host is to run, and the jobs that bring it there and back."""

from typing import NamedTuple

from fleet.formats.messages import MachineFacts, Request
from fleet.formats.release import Release
from fleet.rollout.transport import CURRENT, Job, runtime_folders


class Goal(NamedTuple):
    release: Release
    # Target -> runtime id.
    runtimes: dict[str, str]
    # When it was chosen. Of two goals, a machine keeps the later.
    issued: int
    # Webhook name -> token.
    tokens: dict[str, str]

    def is_met_by(self, release: str, runtime: str) -> bool:
        return release == self.release.id and runtime in self.runtimes.values()

    def __repr__(self) -> str:
        """Without the tokens."""
        return f"Goal(release={self.release.id!r}, runtimes={self.runtimes}, issued={self.issued})"


def install_job(host: str, groups: list[str], goal: Goal, *, force: bool, renew: bool) -> Job:
    request = Request(
        action="install",
        release=goal.release,
        tokens=goal.tokens,
        label=host,
        groups=groups,
        issued=goal.issued,
        force=force,
    )
    return Job(request, runtime_folders(goal.runtimes), goal.runtimes, renew)


def undo_job(installed: MachineFacts) -> Job:
    """Return a host to the version before `installed`. A host that has since moved on stays as it is."""
    return Job(Request(action="rollback", undo_release=installed.release, undo_runtime=installed.runtime), [CURRENT])
