"""The kinds of damage that a lab host can suffer, each with its undo, and how a seed draws from them.

Every command runs inside the host, so that no link can lead it to this machine's files.
"""

import contextlib
import copy
import itertools
import json
import secrets
import stat
import subprocess
import time
from functools import partial
from pathlib import PurePosixPath

from tests.lab.lab import HOOKS_FILE

CODE, STATE = "/opt/cursor-fleet", "/var/lib/cursor-fleet"
UNIT = "/etc/systemd/system/cursor-fleet.service"
RUNTIME = f"{CODE}/runtimes/*"
PACKAGES = f"{RUNTIME}/lib/python3.*/site-packages"
# A part is drawn first and then one of its paths, or the libraries' thousands of files would crowd out the rest.
# Each is the arguments of `find`.
PARTS = {
    "hooks.json": HOOKS_FILE,
    "the hooks' folder": "/etc/cursor -maxdepth 0",
    "hook.py": f"{RUNTIME}/hook.py",
    "the hook's modules": f"{PACKAGES}/fleet/machine/hook -type f",
    "the service's modules": f"{PACKAGES}/fleet/machine/service {RUNTIME}/launch.py",
    "the libraries": f"{PACKAGES} -mindepth 1 -maxdepth 1 ! -name '*-info'",
    "compiled libraries": f"{RUNTIME}/ -name '*.so*'",
    "the interpreter": f"{RUNTIME}/bin",
    "the runtime": RUNTIME,
    "current": f"{CODE}/current",
    "the release": f"{CODE}/release.json {STATE}/private/releases",
    "the installed state": f"{CODE}/installed.json {CODE}/layout.json {STATE}/private/installed.json",
    "the code folder": f"{CODE} -maxdepth 1",
    "the private folder": f"{STATE}/private -maxdepth 1",
    "the socket": f"{CODE}/run ! -name '*.pid'",
    "the spool": f"{STATE}/spool",
    "the inbox": f"{STATE}/inbox -maxdepth 0",
    "the secrets": f"{STATE}/private/secrets",
    "the unit": UNIT,
    "the command": "/usr/local/bin/fleet",
}
# The service writes these as it runs. An old copy would be damage too, so the service has to make them anew.
NEVER_PUT_BACK = (f"{CODE}/run", f"{STATE}/spool", f"{STATE}/inbox", f"{STATE}/private/sequence")
BAD_ENTRIES = (
    {"command": "/opt/vendor/hook", "timeout": 0},
    {"command": "/opt/vendor/hook", "matcher": "("},
    {"command": "/opt/vendor/hook", "failClosed": "yes"},
    {"script": "/opt/vendor/hook"},
    "/opt/vendor/hook",
)
REPAIR_WAIT_S = 20


class Damage:
    """What a shell command does to a host, and another undoes."""

    def __init__(self, name, command, undo=":", *, stops_service=False, needs_admin=False, blocks_writes=False):
        self.name, self._command, self._undo = name, command, undo
        self.stops_service, self.needs_admin, self.blocks_writes = stops_service, needs_admin, blocks_writes

    def apply(self, host):
        """Returns the undo."""
        host.console(self._command)
        return partial(host.console, self._undo)

    def await_repair(self, host):
        """Before it is done again. Only a file's repair can be seen, so here the service just gets a moment."""
        time.sleep(3)


class FileDamage(Damage):
    """Its undo puts back from a copy what the service has not repaired."""

    def __init__(self, name, paths, command, **options):
        super().__init__(name, command, **options)
        self._paths = " ".join(paths)

    def apply(self, host):
        saved = f"/run/{secrets.token_hex(4)}.tar"
        excluded = " ".join(f"--exclude={path}" for path in NEVER_PUT_BACK)
        # Exit 1 says that a file changed meanwhile.
        host.console(f"tar -cPf {saved} --ignore-failed-read {excluded} {self._paths} || [ $? = 1 ]")
        self._change(host)
        self._damaged = damaged = self._state(host)

        def undo():
            if self._state(host) == damaged and not any(map(PurePosixPath(self._paths).is_relative_to, NEVER_PUT_BACK)):
                host.console(f"rm -rf {self._paths}")
            # Python writes lost bytecode anew, with other bytes. So in the runtime, the copy always wins.
            keep = "" if self._paths.startswith(f"{CODE}/runtimes") else "--skip-old-files"
            host.console(f"tar -xPpf {saved} {keep}; rm {saved}")

        return undo

    def await_repair(self, host):
        deadline = time.monotonic() + REPAIR_WAIT_S
        while self._state(host) == self._damaged and time.monotonic() < deadline:
            time.sleep(0.5)

    def _change(self, host):
        host.console(self._command)

    def _state(self, host):
        return host.console(f"stat -c '%a %N' {self._paths} && cksum {self._paths}", check=False).stdout


class ModeDamage(FileDamage):
    def __init__(self, path, mode):
        super().__init__(f"chmod {mode} {path}", [path], f"[ ! -e {path} ] || chmod {mode} {path}")

    def apply(self, host):
        path = self._paths
        before = host.console(f"stat -L -c %a {path}", check=False).stdout.strip()
        self._change(host)
        self._damaged = self._state(host)
        return partial(host.console, f"[ ! -e {path} ] || chmod {before} {path}" if before else ":")


class BadEntry(FileDamage):
    def __init__(self, event, entry):
        super().__init__(f"another vendor adds {json.dumps(entry)} to {event}", [HOOKS_FILE], f"cat > {HOOKS_FILE}")
        self._event, self._entry = event, entry

    def _change(self, host):
        document = {"version": 1, "hooks": {}}
        with contextlib.suppress(ValueError):
            document = json.loads(host.console(f"cat {HOOKS_FILE}", check=False).stdout)
        document["hooks"].setdefault(self._event, []).append(self._entry)
        host.console(f"mkdir -p /etc/cursor; {self._command}", stdin=json.dumps(document))


class BlackHole(Damage):
    """The logger's packets vanish, and the host gets no error."""

    def __init__(self):
        super().__init__("black-hole the network", "")

    def apply(self, host):
        subprocess.run(["ip", "route", "replace", "blackhole", host.address], check=True)
        return partial(subprocess.run, ["ip", "route", "flush", host.address], check=True)


def _signal(name, whom):
    # It fails where an earlier damage has left no process.
    return f"systemctl kill -s {name} --kill-whom={whom} cursor-fleet || ! systemctl -q is-active cursor-fleet"


STOP = "systemctl stop cursor-fleet || ! systemctl -q is-active cursor-fleet"
THAW = _signal("CONT", "all")
WRITTEN = "/etc /opt /var /usr/local /tmp"
FIXED_KINDS = (
    Damage("stop the service", STOP, stops_service=True),
    Damage("disable the service", f"{STOP}; rm -f /etc/systemd/system/*.wants/cursor-fleet.*", stops_service=True),
    FileDamage(
        "mask the service", [UNIT], f"{STOP}; ln -sf /dev/null {UNIT}; systemctl daemon-reload", stops_service=True
    ),
    Damage("kill the service", _signal("KILL", "all")),
    Damage("freeze the service", _signal("STOP", "all"), THAW),
    Damage("freeze the supervisor", _signal("STOP", "main"), THAW),
    Damage("freeze the supervisor and delete hooks.json", f"{_signal('STOP', 'main')}; rm -f {HOOKS_FILE}", THAW),
    Damage("freeze the worker", "pkill -STOP -u cursor-fleet || [ $? = 1 ]", THAW),
    Damage(
        "fill the disk",
        "mount -o remount,size=8m /tmp; for at in /tmp /var; do ! cat /dev/zero >> $at/filler; done",
        "rm -f /tmp/filler /var/filler",
        blocks_writes=True,
    ),
    Damage(
        "make the disk read-only",
        # Files that are already open stay writable, as they would not on a failing disk.
        f"[ ! -w /opt ] || for at in {WRITTEN}; do mount --bind -o ro $at $at; done",
        f"[ -w /opt ] || umount --lazy {WRITTEN}",
        blocks_writes=True,
    ),
    Damage("cut the network", "ip link set eth0 down", "ip link set eth0 up"),
    BlackHole(),
    Damage(
        "lose the secrets for good", f"rm -rf {STATE}/private/secrets/*; {_signal('KILL', 'all')}", needs_admin=True
    ),
    Damage("re-image the machine", f"{STOP}; rm -rf {CODE} {STATE} {UNIT} /etc/cursor", needs_admin=True),
)


def our_paths(host):
    """Part -> its paths on a sound host, each with its mode as a number."""
    found = {part: host.console(f"find {where} | xargs stat -c '%n %f'").stdout for part, where in PARTS.items()}
    return {
        part: sorted((path, int(mode, 16)) for path, mode in map(str.split, text.splitlines()))
        for part, text in found.items()
    }


def _damage_to_a_path(paths, rng):
    path, mode = rng.choice(paths)
    verb = rng.choice(["delete", "chmod", *["truncate", "garble"] * stat.S_ISREG(mode)])
    if verb == "chmod":
        others = [other for other in (0, 0o600, 0o700, 0o777) if other != stat.S_IMODE(mode)]
        return ModeDamage(path, f"{rng.choice(others):03o}")
    if verb == "delete":
        return FileDamage(f"delete {path}", [path], f"rm -rf {path} || rm -rf {path}")
    size = f"$(($(stat -c %s {path}) * {rng.choice([0, 50])} / 100))"
    edit = {
        "truncate": f"truncate -s {size} {path}",
        "garble": f"yes '}}garbled(' | head -c 4096 | dd of={path} seek={size} oflag=seek_bytes conv=notrunc",
    }[verb]
    # A program that is running cannot be written to, only replaced.
    replace = f"cp -p {path} {path}.new; mv {path}.new {path}"
    return FileDamage(f"{verb} {path}", [path], f"[ -f {path} ] || exit 0; {edit} || {{ {replace}; {edit}; }}")


def _quarantine(paths, _rng):
    """As a virus scanner would: the source and its bytecode, either of which would do."""
    both = [path for path, _ in paths["the hook's modules"] if "/hook_call." in path]
    return FileDamage("delete hook_call.py and its bytecode", both, f"rm -f {' '.join(both)}")


def draw(rng, paths):
    """Rounds without end, each of one damage or two. Every kind comes up once before any comes again."""
    kinds = [
        *(partial(_damage_to_a_path, listed) for listed in paths.values()),
        *(lambda _, damage=damage: copy.copy(damage) for damage in FIXED_KINDS),
        partial(_quarantine, paths),
        lambda rng: ModeDamage(rng.choice(["/opt", "/etc", "/var", "/var/lib"]), rng.choice(["700", "750"])),
        lambda rng: BadEntry(rng.choice(["beforeShellExecution", "stop"]), rng.choice(BAD_ENTRIES)),
    ]
    deck = (kind(rng) for _ in itertools.count() for kind in rng.sample(kinds, len(kinds)))
    for first in deck:
        second = rng.choice(["none", "the same", "another", "another"])
        damages = [first] if second == "none" else [first, first if second == "the same" else next(deck)]
        # No file can be damaged on a disk that takes no writes, and no copy belongs on a machine that was wiped.
        yield sorted(damages, key=lambda damage: (damage.blocks_writes, not damage.needs_admin))
