from pathlib import Path
from typing import Annotated, Any

import typer

from fleet.errors import UsageError
from fleet.formats.codec import to_document
from fleet.packaging.runtime.build import Runtime, build_runtime
from fleet.packaging.runtime.listing import components_of, file_hashes, publish_runtime
from fleet.packaging.runtime.targets import TARGETS
from fleet.terminal.output import JsonOption, print_json, print_table, say


def run(
    targets: Annotated[
        list[str] | None, typer.Argument(metavar="[TARGET]...", help=f"{', '.join(TARGETS)}. [default: all]")
    ] = None,
    hashes: Annotated[bool, typer.Option("--hashes", help="List the hash of each program and library.")] = False,
    licences: Annotated[
        bool, typer.Option("--licences", "--licenses", help="List each component and its licence.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write each archive here, with both lists in full as CSV.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Build the runtimes, and list their file hashes and licences. Afterwards the workstation needs no internet."""
    for target in targets or ():
        if target not in TARGETS:
            raise UsageError(f"There is no target {target!r}.", f"Choose from {', '.join(TARGETS)}.")
    reports = [_report(build_runtime(target), hashes, licences, out) for target in targets or TARGETS]
    if as_json:
        print_json(reports)
        return
    print_table(
        ["TARGET", "RUNTIME", "PACKED", "SHA-256 OF THE ARCHIVE"],
        ([each["target"], each["id"], f"{each['bytes'] / 1e6:.1f} MB", each["sha256"]] for each in reports),
    )
    for report in reports:
        _print_lists(report)
    if out:
        say(f"\nWrote the archives, their file hashes and their components to {out}.")


def _report(runtime: Runtime, hashes: bool, licences: bool, out: Path | None) -> dict[str, Any]:
    report: dict[str, Any] = {"target": runtime.target, "id": runtime.id, "archive": runtime.archive}
    report |= {"bytes": runtime.archive.stat().st_size, "sha256": runtime.sha256}
    if licences:
        report["components"] = [to_document(component) for component in components_of(runtime)]
    if hashes:
        report["files"] = [file for file in file_hashes(runtime) if file["native"]]
    if out:
        try:
            report["written"] = publish_runtime(runtime, out)
        except OSError as error:
            raise UsageError(f"Could not write to {out}: {error.strerror}.", "Give --out another folder.") from error
    return report


def _print_lists(report: dict[str, Any]) -> None:
    if components := report.get("components"):
        say(f"\n{report['target']}", "cyan")
        print_table(["COMPONENT", "VERSION", "LICENCE"], ([c["name"], c["version"], c["licence"]] for c in components))
    if files := report.get("files"):
        say(f"\n{report['target']}", "cyan")
        columns = [column for column in ("sha256", "authenticode_sha256", "path") if files[0][column]]
        print_table([column.upper() for column in columns], ([file[column] for column in columns] for file in files))
