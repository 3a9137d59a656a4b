"""hook.py: prints a reply and exits 0. Each start compiles it, so the work is in hook_call.py."""

import sys


def fails_closed() -> bool:
    """Whether to block an action that our code failed on. It cannot use that code, or the release."""
    import os
    import time

    from fleet.formats.install_paths import FAIL_CLOSED_FILE, PAUSE_FILE  # build: inline
    from fleet.machine.pause import LONGEST_PAUSE_S  # build: inline

    code = os.path.realpath(__file__).rsplit(os.sep, 3)[0]
    try:
        with open(f"{code}/{PAUSE_FILE}") as pause:
            until = int(pause.read().partition('"until":')[2].strip(" }\n"))
    except (OSError, ValueError):
        until = 0
    return os.path.lexists(f"{code}/{FAIL_CLOSED_FILE}") and not until - LONGEST_PAUSE_S <= time.time() < until


if __name__ == "__main__":
    event = "".join(sys.argv[1:2])
    try:
        # An upgrade may point `current` elsewhere at any moment, and every module must come from one runtime.
        try:
            link = __import__("nt" if sys.platform == "win32" else "posix").readlink(sys.prefix)
            runtime = link.replace("\\", "/").rstrip("/").rpartition("/")[2]
            sys.prefix = sys.exec_prefix = f"{sys.prefix.removesuffix('current')}runtimes/{runtime}"
        except (OSError, ValueError):  # It was started by the runtime's own path.
            pass
        library = "Lib" if sys.platform == "win32" else f"lib/python3.{sys.version_info[1]}"
        sys.path.insert(0, f"{sys.prefix}/{library}/site-packages/fleet/machine/hook")
        call = __import__("hook_call")
        del sys.path[0]
        call.run(__file__, event)
    except BaseException as error:
        from fleet.agents.cursor.replies import ALLOWING_REPLIES, BLOCKING_REPLIES  # build: inline

        print((fails_closed() and BLOCKING_REPLIES.get(event)) or ALLOWING_REPLIES.get(event, "{}"))  # noqa: T201
        if sys.stderr:
            sys.stderr.write(f"fleet could not check this action: {error!r}\n")
