"""hook.py: prints a reply and exits 0. Each start compiles it, so the work is in hook_call.py."""

import sys

if __name__ == "__main__":
    event = "".join(sys.argv[1:2])
    try:
        library = "Lib" if sys.platform == "win32" else f"lib/python3.{sys.version_info[1]}"
        sys.path.insert(0, f"{sys.prefix}/{library}/site-packages/fleet/machine/hook")
        call = __import__("hook_call")
        del sys.path[0]
        call.run(__file__, event)
    except BaseException as error:
        from fleet.agents.cursor.replies import ALLOWING_REPLIES  # build: inline

        print(ALLOWING_REPLIES.get(event, "{}"))  # noqa: T201
        if sys.stderr:
            sys.stderr.write(f"fleet could not check this action: {error!r}\n")
