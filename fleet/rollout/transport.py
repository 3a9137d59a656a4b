"""The interface through which a rollout reaches hosts. ansible/transport.py implements it."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from fleet.config.host import Host
from fleet.formats.address import Credential
from fleet.formats.messages import Request
from fleet.rollout.results import HostResult

# The folder of the runtime that a host runs now.
CURRENT = "current"


class Inventory(NamedTuple):
    # Those within --limit, sorted by name.
    hosts: list[Host]
    # Group -> all its members, whatever the limit. `all` is one of them.
    groups: Mapping[str, list[str]]


class Job(NamedTuple):
    """A request for one host's installer."""

    request: Request
    # Folders in the host's code folder. The installer of the first that exists gets the request.
    runtimes: list[str]
    # Target -> the runtime to upload where none exists. None uploads nothing.
    uploads: Mapping[str, str] | None = None
    # Send a new credential although the host does not ask for one.
    renew: bool = False


# Logs in, becomes root and names the platform. No installer runs.
REACH = Job(Request(action="status"), [])
# Runs doctor's checks.
STATUS = Job(Request(action="status"), [CURRENT])
# Changes nothing, and answers with what is installed, and the release before.
SHOW_INSTALL = Job(Request(action="repair", check=True), [CURRENT])


class Transport(Protocol):
    def inventory(self) -> Inventory: ...

    def run(
        self,
        jobs: Mapping[str, Job],
        *,
        on_start: Callable[[str], None] | None = None,
        on_result: Callable[[HostResult], None] | None = None,
        credential_for: Callable[[str], Credential] | None = None,
    ) -> dict[str, HostResult]:
        """Run each host's job, in parallel. Every host gets exactly one result. Callbacks run in this thread."""


def runtime_folders(runtimes: Mapping[str, str]) -> list[str]:
    """The folders of every target's runtime. A host has only its own target's, so we need not ask which that is."""
    return [f"runtimes/{runtime}" for runtime in runtimes.values()]
