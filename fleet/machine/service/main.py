"""Starting the service. Each process imports only its own part, which keeps the supervisor small."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from fleet.errors import FleetError
from fleet.machine.layout import Layout, load_layout
from fleet.machine.wire import answer_line

if TYPE_CHECKING:
    import threading


def main(code: Path, arguments: list[str]) -> None:
    """`launch.py service` runs until SIGTERM. With arguments it is one of the processes that it starts itself."""
    layout = load_layout(code)
    try:
        if sys.platform == "win32":
            import threading

            run_service(layout, threading.Event())
        elif not arguments:
            from fleet.machine.service.supervisor.unix import Supervisor

            Supervisor(layout).run()
        elif arguments[0] == "worker":
            _run_worker(layout, *map(int, arguments[1:]))
        else:
            from fleet.machine.service.supervisor.tasks import TASKS

            sys.stdout.buffer.write(answer_line(TASKS[arguments[0]](layout)))
    except FleetError as error:
        sys.exit(str(error))


def run_service(layout: Layout, stop: "threading.Event") -> None:
    """Run the supervisor and the worker in this process, as on Windows. The process should end once this returns."""
    import logging

    from fleet.machine.service.supervisor.main_loop import MainLoop, open_sequence_file
    from fleet.machine.service.supervisor.tasks import TASKS
    from fleet.machine.service.transport.interface import transport
    from fleet.machine.service.worker.main import Worker

    def run_task(name: str) -> object:
        try:
            return TASKS[name](layout)
        except Exception as error:
            logging.getLogger(__name__).exception("The job '%s' failed.", name)
            raise FleetError(f"{error!r}.") from error

    loop = MainLoop(layout, run_task)
    loop.read_secrets()
    with open_sequence_file(layout) as sequence_file:
        worker = Worker(layout, transport().listen(layout), sequence_file.fileno())
        try:
            loop.run(worker.handle_message, stop.wait)
        finally:
            worker.stop()


def _run_worker(layout: Layout, listening: int, sequence_fd: int, owner_uid: int) -> None:
    """The worker's process on Unix. Stdin is a socket to the supervisor, and the worker stops when it closes."""
    import signal
    import socket

    from fleet.machine.service.transport.unix import Listener
    from fleet.machine.service.worker.main import Worker

    def stop_reading(*_: object) -> None:
        with suppress(OSError):
            channel.shutdown(socket.SHUT_RD)

    channel = socket.socket(fileno=0)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop_reading)
    # A request releases the GIL many times, and each time waits this long behind another user's slow request.
    sys.setswitchinterval(0.0005)
    worker = Worker(layout, Listener(socket.socket(fileno=listening), owner_uid), sequence_fd)
    try:
        for line in channel.makefile("rb"):
            channel.sendall(answer_line(worker.handle_message(json.loads(line))))
    except (ConnectionError, json.JSONDecodeError):  # The supervisor ended in the middle of a message.
        pass
    worker.stop()
    os._exit(0)  # Other threads may still be at work.
