"""Ansible's end of the private socket to fleet. Passwords, credentials and the environment travel only here."""

import json
import os
import socket
from typing import Any

SOCKET_VARIABLE = "FLEET_ANSIBLE_SOCKET"


def ask(question: str, **fields: object) -> Any:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(os.environ[SOCKET_VARIABLE])
        connection.sendall(json.dumps({"question": question, **fields}).encode() + b"\n")
        return json.loads(connection.makefile("rb").readline())
