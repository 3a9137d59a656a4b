"""Telling an unreachable host from one that refuses the login, by what SSH, sudo and Ansible print."""

import re

from fleet.rollout.results import HostResult

# What was printed -> the cause and the fix.
_REFUSALS = {
    r"HOST IDENTIFICATION HAS CHANGED": (
        "Its SSH host key has changed.",
        "If the machine was reinstalled, check the new key and replace the old one in known_hosts.",
    ),
    r"Host key verification failed|Host Key checking is enabled": (
        "Its SSH host key is not known.",
        "Check the key, and add it to known_hosts.",
    ),
    r"Permission denied \(|Too many authentication failures|Invalid/incorrect password|credentials were rejected"
    r"|Failed to authenticate": (
        "It refused the login.",
        "Check --user and --private-key, add the key to ssh-agent, or pass -k for a password.",
    ),
    r"Missing \w+ password|a password is required": (
        "sudo needs a password.",
        "Pass -K, or set ansible_become_password.",
    ),
    r"Incorrect \w+ password|Duplicate become password": ("The sudo password is wrong.", "Pass -K, and type it again."),
    r"not in the sudoers|is not allowed to|may not run sudo": ("This user may not use sudo.", "Use another --user."),
    r"must have a tty|must be run from a terminal": (
        "Becoming root needs a terminal there, and the request travels on stdin.",
        "Use sudo, with `Defaults:USER !requiretty` in sudoers.",
    ),
    r"sudo: (command )?not found": ("It has no sudo.", "Log in with `--user root`, or set ansible_become_method."),
    r"is not recognized as|cannot find the path specified|ParserError": (
        "It is a Windows machine, and Ansible took it for a Unix one.",
        "Set ansible_shell_type to its SSH shell in the inventory: powershell or cmd.",
    ),
}
_UNREACHABLE = re.compile(
    r"timed out|Timeout \(|Connection (refused|reset|closed|aborted|to \S+ closed)|No route to host"
    r"|(Network|Host) is (unreachable|down)|Could not resolve|not responding|Broken pipe|closed by remote host"
    r"|Max retries exceeded|Data could not be sent",
    re.IGNORECASE,
)
_NOISE = re.compile(r"debug\d: |OpenSSH_|Authenticated to |Transferred: |Bytes per second")
_PREAMBLE = re.compile(
    r"^(Task failed: |Data could not be sent to remote host .*? over ssh: |Failed to connect .*? ssh: )+"
)
_LONGEST_REASON = 600


def last_lines(printed: str, lines: int = 5) -> str:
    """The end of the output as one line, without SSH's debug messages."""
    kept = [line.strip() for line in _PREAMBLE.sub("", printed).splitlines() if line.strip() and not _NOISE.match(line)]
    return " ".join(kept[-lines:])[-_LONGEST_REASON:]


def connection_result(host: str, printed: str, *, disconnected: bool) -> HostResult:
    for pattern, (cause, fix) in _REFUSALS.items():
        if re.search(pattern, printed):
            return HostResult(host, "failed", cause, fix)
    message = last_lines(printed)
    # SSH exits the same way on a bad option or key file, which a retry cannot fix. A lost connection may print nothing.
    if disconnected and (not message or _UNREACHABLE.search(message)):
        return HostResult(host, "unreachable", message or "The connection was lost.")
    return HostResult(host, "failed", message)
