"""hook.py: prints a reply and exits 0. Each start compiles it, so the work is in hook_call.py."""

import sys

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
        from fleet.machine.hook.last_resort import answer_unchecked  # build: embed

        answer_unchecked(__file__, event, error)
