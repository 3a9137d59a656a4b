"""The installer reads one request on stdin and prints one answer, both JSON."""

from typing import Literal, NotRequired, Required, TypedDict

from fleet.formats.address import Credential
from fleet.formats.install_paths import PlatformName, Scope
from fleet.formats.release import Release

MESSAGE_FORMAT = 1


class Request(TypedDict, total=False):
    format: Required[int]
    # install: converge on `release` and on the runtime that the installer runs from. status: doctor's checks.
    # repair: converge on what is installed. rollback: converge on the release and runtime before.
    action: Required[Literal["install", "status", "repair", "rollback", "uninstall"]]
    platform: PlatformName
    scope: Scope
    root: str
    # Only say what would change.
    check: bool
    release: Release
    # Replaces the stored one.
    credential: Credential
    # Webhook name -> token.
    tokens: dict[str, str]
    # The machine's name in the inventory, and the policy groups that its release was compiled for.
    label: str
    groups: list[str]
    # When the release was chosen, in seconds since 1970. An older one replaces a newer one only with `force`.
    issued: int
    # install: allow an older release. uninstall: go on although records could not be shipped.
    force: bool
    # rollback: only if this release and runtime are the current ones, so that a repeat does not flip back.
    undo_release: str
    undo_runtime: str
    # repair: the service itself asks, so leave it running and leave its secrets alone.
    by_service: bool


class Check(TypedDict):
    name: str
    # A note is worth knowing and is no finding.
    state: Literal["ok", "note", "fail"]
    detail: str
    fix: str


class MachineFacts(TypedDict):
    id: str
    public_key: str
    epoch: str
    hostname: str
    os: str
    arch: str
    # The user name of its logger account, or "".
    account: str
    release: str
    runtime: str


class Failure(TypedDict):
    cause: str
    fix: str


class Answer(TypedDict):
    format: int
    # What changed, or would with `check`. Empty on a healthy machine.
    changes: list[str]
    notices: list[str]
    # Nothing was changed: send the request again with a credential.
    needs_credential: NotRequired[bool]
    # A file of the runtime is damaged: unpack it again as `runtimes/<id>.fresh`, and send the request there.
    needs_runtime: NotRequired[bool]
    failure: NotRequired[Failure]
    # As it stands afterwards. Absent where nothing is installed.
    machine: NotRequired[MachineFacts]
    # As it stood before the request. Absent where nothing was installed.
    before: NotRequired[MachineFacts]
    # With `check`: the release that the machine has now, to compare with.
    installed_release: NotRequired[Release]
    checks: NotRequired[list[Check]]
    # The id of the self-test's record, which the service ships at once.
    probe: NotRequired[str]
