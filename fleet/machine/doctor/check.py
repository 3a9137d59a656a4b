"""The three results of a check."""

from fleet.formats.messages import Check
from fleet.machine.layout import Layout


def ok(name: str, detail: str) -> Check:
    return Check(name=name, state="ok", detail=detail, fix="")


def note(name: str, detail: str, fix: str = "") -> Check:
    return Check(name=name, state="note", detail=detail, fix=fix)


def fail(name: str, detail: str, fix: str) -> Check:
    return Check(name=name, state="fail", detail=detail, fix=fix)


def repair_fix(layout: Layout) -> str:
    if layout.scope == "user" or layout.platform == "sandbox":
        return "Run `fleet doctor --fix`."
    return (
        "Run `fleet doctor --fix` as an administrator." if layout.os == "windows" else "Run `sudo fleet doctor --fix`."
    )


def install_fix(layout: Layout) -> str:
    if layout.scope == "user":
        return "Run `fleet install --scope user` again."
    return "Have an admin run `fleet deploy` for this machine, or install its package again."
