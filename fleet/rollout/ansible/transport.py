"""The rollout's transport over Ansible: jobs go to the action plugin, and its messages become results."""

import contextlib
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from fleet.config.host import Host
from fleet.errors import FleetError, UsageError
from fleet.formats.address import Credential
from fleet.formats.codec import NewerFormatError, from_document, to_document
from fleet.formats.messages import Answer
from fleet.formats.release import Release
from fleet.packaging.runtime.targets import target_for
from fleet.rollout.ansible.command import CODE_FOLDERS, Access, working_folder
from fleet.rollout.ansible.connection_errors import connection_result, last_lines
from fleet.rollout.ansible.process import AnsibleProcess, Message
from fleet.rollout.results import NOT_INSTALLED, HostResult, installer_result
from fleet.rollout.transport import Inventory, Job


class AnsibleTransport:
    def __init__(self, process: AnsibleProcess) -> None:
        self._process = process

    def load(self, inventory: str, limit: str | None = None, forks: int = 1) -> None:
        """Start reading the inventory, without waiting for it. Call it once, as early as possible."""
        self._process.load(inventory, limit, forks)

    def inventory(self) -> Inventory:
        names, members = self._process.inventory()
        hosts = {name: Host(name, []) for name in sorted(names)}
        for group in sorted(members.keys() - {"all"}):
            for name in members[group]:
                if name in hosts:
                    hosts[name].groups.append(group)
        return Inventory(list(hosts.values()), members)

    def run(
        self,
        jobs: Mapping[str, Job],
        *,
        on_start: Callable[[str], None] | None = None,
        on_result: Callable[[HostResult], None] | None = None,
        credential_for: Callable[[str], Credential] | None = None,
    ) -> dict[str, HostResult]:
        handler = _PluginHandler(jobs, on_start, on_result, credential_for)
        self._process.run_round(list(jobs), handler.answer)
        for host in jobs:
            skipped = HostResult(host, "failed", "Ansible did not run the task on it.", "Run the command with -vvv.")
            handler.finish(skipped)
        return handler.results


@contextlib.contextmanager
def start_ansible(access: Access | None = None, project: Path | None = None) -> Iterator[AnsibleTransport]:
    """Start Ansible in the background, while the caller does other work. `project` is the folder of fleet.yaml."""
    if sys.platform == "win32":
        raise UsageError("This command needs Ansible, which does not run on Windows.", "Run it in WSL.")
    # A socket's path must be short, which a TMPDIR need not be.
    with tempfile.TemporaryDirectory(prefix="fleet-", dir="/tmp", ignore_cleanup_errors=True) as scratch:
        process = AnsibleProcess(working_folder(project), Path(scratch), access or Access())
        finished = False
        try:
            yield AnsibleTransport(process)
            finished = True
        finally:
            process.close(finished=finished)


@dataclass
class _PluginHandler:
    """Answers the action plugin's questions during one round, and collects the results."""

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
                return to_document({**job._asdict(), "upload": job.uploads is not None, "code_folders": CODE_FOLDERS})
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
        """Keep a host's first result: Ansible's own report of a failure comes later, and says less."""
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
    """The archive to upload. An earlier fleet's runtime cannot be rebuilt, so ours is sent if the cache lost it."""
    from fleet.packaging.runtime.build import build_runtime, cached_runtime, runtime_id

    runtime = (wanted != runtime_id(target) and cached_runtime(wanted)) or build_runtime(target)
    return {"id": runtime.id, "archive": str(runtime.archive), "sha256": runtime.sha256}


def _result(host: str, outcome: Message) -> HostResult:
    if "error" in outcome:
        return connection_result(host, outcome["error"], disconnected=outcome.get("disconnected", False))
    if "crash" in outcome:
        empty = Answer(changes=[], notices=[])
        cause = "The installer gave no answer: " + last_lines(outcome["crash"], lines=1)
        return HostResult(host, "failed", cause, "Deploy again, which replaces a damaged runtime.", empty)
    if "answer" in outcome:
        return _parse_answer(host, outcome["answer"])
    try:
        target = target_for(outcome["os"], outcome["cpu"])
    except FleetError as error:
        return HostResult(host, "failed", error.cause, error.fix)
    if not outcome["privileged"]:
        return HostResult(host, "failed", "The login is not root there.", "Remove ansible_become: false for this host.")
    return HostResult(host, "unchanged", NOT_INSTALLED, target=target)


def _parse_answer(host: str, document: object) -> HostResult:
    """The result for an installer's answer. A malformed one fails its host alone, not the rollout."""
    # The host's release is only for comparing. One that we cannot read counts as none.
    installed = document.pop("installed_release", None) if isinstance(document, dict) else None
    try:
        answer = from_document(document, Answer)
    except NewerFormatError:
        return HostResult(host, "failed", "It runs a newer fleet.", "Upgrade fleet here.")
    except ValueError:
        return HostResult(host, "failed", "Its installer's answer is malformed.", "Uninstall fleet there, and deploy.")
    with suppress(ValueError):
        answer = replace(answer, installed_release=from_document(installed, Release))
    return installer_result(host, answer)
