"""What runs on a developer's machine.

Programs:  hook/, service/, installer/, doctor/, commands/ and admin_hooks/. launch.py starts all but the hook.
Records:   spool/ holds them, and uplink/ takes them to the logger.
Systems:   platforms/ has what differs between them. files.py and users.py serve all.
Install:   layout.py has its paths, installs.py finds it, installed.py and pause.py read it, and entries.py lists
           its hooks.
Requests:  wire.py is the service's protocol, and client.py and pipe_client.py speak it.
"""
