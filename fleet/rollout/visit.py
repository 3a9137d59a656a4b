"""One round: each host's job goes to the action plugin, and what comes back becomes its result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from fleet.errors import FleetError
from fleet.formats.address import Credential
from fleet.formats.codec import from_document, to_document
from fleet.formats.messages import Answer, Request
from fleet.packaging.runtime.targets import target_for
from fleet.rollout.ansible.faults import connection_result, last_words
from fleet.rollout.ansible.session import Message, Session
from fleet.rollout.results import HostResult

CURRENT = "current"
NOT_INSTALLED = "Fleet is not installed."


class Job(NamedTuple):
    request: Request
    # Folders in the host's code folder. The installer of the first that exists gets the request.
    runtimes: list[str]
    # Target -> the runtime to upload where none exists. None uploads nothing.
    uploads: Mapping[str, str] | None = None
    # Send a new credential although the host does not ask for one.
    renew: bool = False


# Logs in, becomes root and names the platform. No installer runs.
REACH = Job(Request(action="status"), [])


def runtime_folders(runtimes: Mapping[str, str]) -> list[str]:
    """A host has only runtimes of its own target, so offering every target's saves asking first."""
    return [f"runtimes/{runtime}" for runtime in runtimes.values()]


def visit(
    session: Session,
    jobs: Mapping[str, Job],
    *,
    on_start: Callable[[str], None] | None = None,
    on_result: Callable[[HostResult], None] | None = None,
    credential_for: Callable[[str], Credential] | None = None,
) -> dict[str, HostResult]:
    desk = _Desk(jobs, on_start, on_result, credential_for)
    session.run_round(list(jobs), desk.answer)
    for host in jobs:
        desk.finish(HostResult(host, "failed", "Ansible did not run the task on it.", "Run the command with -vvv."))
    return desk.results


@dataclass
class _Desk:
    """Answers the action plugin."""

    jobs: Mapping[str, Job]
    on_start: Callable[[str], None] | None
    on_result: Callable[[HostResult], None] | None
    credential_for: Callable[[str], Credential] | None
    results: dict[str, HostResult] = field(default_factory=dict)
    uploads: dict[tuple[str, str], Message | FleetError] = field(default_factory=dict)

    def answer(self, message: Message) -> object:
        question, host = message["question"], message["host"]
        job = self.jobs[host]
        try:
            if question == "job":
                if self.on_start:
                    self.on_start(host)
                return to_document({**job._asdict(), "upload": job.uploads is not None})
            if question == "credential" and self.credential_for:
                return to_document(self.credential_for(host))
            if question == "runtime":
                return self._runtime(target_for(message["os"], message["cpu"]), job)
        except FleetError as error:
            self.finish(HostResult(host, "failed", error.cause, error.fix))
            return {"refusal": str(error)}
        self.finish(_result(host, message))
        return None

    def finish(self, result: HostResult) -> None:
        """The first word on a host is the best informed."""
        if result.host not in self.results:
            self.results[result.host] = result
            if self.on_result:
                self.on_result(result)

    def _runtime(self, target: str, job: Job) -> Message:
        key = target, (job.uploads or {})[target]
        if key not in self.uploads:
            try:
                self.uploads[key] = _upload(*key)
            except FleetError as error:
                self.uploads[key] = error
        if isinstance(upload := self.uploads[key], FleetError):
            raise upload
        return upload


def _upload(target: str, wanted: str) -> Message:
    """The runtime of an earlier version of fleet cannot be built again. Ours stands in, if the cache has lost it."""
    from fleet.packaging.runtime.build import build_runtime, cached_runtime, runtime_id

    runtime = (wanted != runtime_id(target) and cached_runtime(wanted)) or build_runtime(target)
    return {"id": runtime.id, "archive": str(runtime.archive), "sha256": runtime.sha256}


def _result(host: str, outcome: Message) -> HostResult:
    if "error" in outcome:
        return connection_result(host, outcome["error"], disconnected=outcome.get("disconnected", False))
    if "crash" in outcome:
        silence = Answer(changes=[], notices=[])
        cause = "The installer gave no answer: " + last_words(outcome["crash"], lines=1)
        return HostResult(host, "failed", cause, "Deploy again, which replaces a damaged runtime.", silence)
    if "answer" in outcome:
        return _answered(host, outcome["answer"])
    try:
        target = target_for(outcome["os"], outcome["cpu"])
    except FleetError as error:
        return HostResult(host, "failed", error.cause, error.fix)
    if not outcome["privileged"]:
        return HostResult(host, "failed", "The login is not root there.", "Remove ansible_become: false for this host.")
    return HostResult(host, "unchanged", NOT_INSTALLED, target=target)


def _answered(host: str, document: object) -> HostResult:
    """A host's owner can make it say anything, and one host must not stop a rollout."""
    try:
        answer = from_document(document, Answer)
    except ValueError:
        return HostResult(host, "failed", "Its installer's answer is malformed.", "Uninstall fleet there, and deploy.")
    if failure := answer.failure:
        return HostResult(host, "failed", failure.cause, failure.fix, answer)
    if answer.changes and answer.machine and not answer.before:
        facts = answer.machine
        return HostResult(host, "changed", f"installed release {facts.release}, runtime {facts.runtime}", "", answer)
    return HostResult(host, "changed" if answer.changes else "unchanged", ", ".join(answer.changes), "", answer)
