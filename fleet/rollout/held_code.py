"""Checking that a release from the logger holds only code that this project has held, or that its machine has."""

import contextlib
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from fleet.config.compile import compile_release, listed_profiles
from fleet.config.load import parse_yaml
from fleet.config.schema import Config
from fleet.errors import FleetError
from fleet.formats.release import Release
from fleet.rollout.checkout import commits_that_changed, committed_file
from fleet.rollout.plan.code import code_in, unknown_code
from fleet.rollout.plan.goal import Goal
from fleet.rollout.push import Push
from fleet.rollout.results import GOOD, HostResult
from fleet.rollout.transport import SHOW_INSTALL

# Beside fleet.yaml: the hash of each part that was deployed from here, one to a line.
DEPLOYED_CODE = Path(".fleet", "deployed-code")
COMMITS_SEARCHED = 200
# The keys of fleet.yaml, and of its groups, that the checked parts of a release come from.
_CHECKED_KEYS = ("version", "logger", "hooks", "webhooks", "capture", "redact")
# The keys of fleet.yaml that name a file which goes into a release.
_FILE_KEYS = ("script", "ca_file")
_UNKNOWN_CODE_FIX = (
    "If another admin deployed it, pull their commit and run this again. If nobody did, the logger was tampered with."
    " `fleet deploy` chooses the release in fleet.yaml instead."
)


def remember_code(push: Push, releases: Iterable[Release]) -> None:
    file = push.context.config.folder / DEPLOYED_CODE
    if new := {digest for release in releases for digest in code_in(release)} - _deployed_from(file):
        try:
            file.parent.mkdir(exist_ok=True)
            if not file.exists():
                # Other tools use a folder of this name too.
                with (file.parent / ".gitignore").open("a") as stream:
                    stream.write(f"\n/.gitignore\n/{file.name}\n")
            with file.open("a") as stream:
                stream.write("".join(f"{digest}\n" for digest in sorted(new)))
        except OSError as error:
            push.report.notes.append(
                f"Could not write {file}: {error.strerror}. Commit this release's files, or a rollback to it may stop."
            )


def vetted_goals(push: Push, goals: Mapping[str, Goal]) -> dict[str, Goal]:
    """The goals that may be sent. The other hosts go to the report.

    Raises FleetError for a release that every machine that answered lacks too.
    """
    releases = {goal.release.id: goal.release for goal in goals.values()}
    known = _held_by_project(push, releases.values())
    doubtful = {release.id for release in releases.values() if unknown_code(release, known)}
    asked = [host for host, goal in goals.items() if goal.release.id in doubtful]
    left_out: dict[str, HostResult] = {}
    # Release id -> why a machine may not have it.
    refused: dict[str, str] = {}
    for host, result in push.transport.run(dict.fromkeys(asked, SHOW_INSTALL)).items():
        answer, release = result.answer, goals[host].release
        # A machine's word counts for that machine alone.
        on_machine = filter(None, [answer.installed_release, answer.previous_release] if answer else [])
        if not answer and result.state not in GOOD:
            left_out[host] = result
        elif unknown := unknown_code(release, known.union(*map(code_in, on_machine))):
            refused[release.id] = (
                f"The logger's release {release.id} has {', '.join(unknown)}, which neither this project"
                f" (its files, its git history, its earlier deploys) nor {host} has held."
            )
            left_out[host] = HostResult(host, "failed", refused[release.id], _UNKNOWN_CODE_FIX)
    vetted = {host: goal for host, goal in goals.items() if host not in left_out}
    if held_by_none := refused.keys() - {goal.release.id for goal in vetted.values()}:
        raise FleetError(f"Nothing was sent. {refused[min(held_by_none)]}", _UNKNOWN_CODE_FIX)
    push.report.add(*left_out.values())
    return vetted


def _held_by_project(push: Push, releases: Collection[Release]) -> set[str]:
    """The hashes of what the project has held. The search ends once it has found all that these releases need."""
    wanted = {digest for release in releases for digest in code_in(release)}
    known = _deployed_from(push.context.config.folder / DEPLOYED_CODE)
    configs = _configs_held(push)
    while wanted - known and (config := next(configs, None)):
        # A combination of groups has only parts that one of them has alone.
        for groups in listed_profiles(config):
            with contextlib.suppress(FleetError, OSError):
                known.update(code_in(compile_release(config, groups)))
    return known


def _deployed_from(file: Path) -> set[str]:
    try:
        return set(file.read_text(errors="replace").split())
    except OSError:
        return set()


def _configs_held(push: Push) -> Iterator[Config]:
    """fleet.yaml as it is, then as each commit had it. Its rules are left out, so that a typo in one does not count."""
    file = push.config_file
    for commit in _versions(file.parent):
        with tempfile.TemporaryDirectory() as scratch:
            try:
                content = committed_file(file.parent, commit, file.name) if commit else file.read_bytes()
                document = _without_rules(parse_yaml(file, content or b""))
                if commit:
                    document = _with_committed_files(document, file.parent, commit, Path(scratch))
                config = Config.model_validate(document, context={"folder": file.parent})
            except (FleetError, OSError, ValueError, RecursionError):
                continue
            yield config


def _versions(folder: Path) -> Iterator[str]:
    yield ""
    yield from commits_that_changed(folder, COMMITS_SEARCHED)


def _without_rules(document: object) -> object:
    if not isinstance(document, dict):
        return document
    kept = {key: document[key] for key in _CHECKED_KEYS if key in document}
    if isinstance(groups := document.get("groups"), dict):
        kept["groups"] = {
            name: {key: group[key] for key in _CHECKED_KEYS if key in group}
            for name, group in groups.items()
            if isinstance(group, dict)
        }
    return kept


def _with_committed_files(value: object, folder: Path, commit: str, scratch: Path, *, is_path: bool = False) -> object:
    """The document with each file that it names replaced by a copy from the commit, where the commit has one."""
    if isinstance(value, dict):
        return {
            key: _with_committed_files(item, folder, commit, scratch, is_path=is_path or key in _FILE_KEYS)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_with_committed_files(item, folder, commit, scratch) for item in value]
    if is_path and isinstance(value, str):
        path = value.replace("\\", "/")
        if (content := committed_file(folder, commit, path)) is not None:
            copy = Path(tempfile.mkdtemp(dir=scratch), Path(path).name)
            copy.write_bytes(content)
            return str(copy)
    return value
