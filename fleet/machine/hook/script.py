"""What Cursor starts: `python -I -S hook.py <event>`. It always prints one line of JSON and exits 0.

Python compiles this file at each start, at a cost for every word, so the work is in the precompiled hook_call.py.
"""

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
        gates = "preToolUse beforeShellExecution beforeMCPExecution beforeReadFile beforeTabFileRead subagentStart"
        other = '{"continue":true}' if event == "beforeSubmitPrompt" else "{}"
        print('{"permission":"allow"}' if event in gates.split() else other)  # noqa: T201
        if sys.stderr:
            sys.stderr.write(f"fleet could not check this action: {error!r}\n")
