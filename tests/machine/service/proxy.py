"""A TCP proxy on loopback that can be cut or slowed, to stand for the network between a machine and the logger."""

import socket
import threading
import time
from contextlib import suppress


class Proxy:
    def __init__(self, target_port):
        self.target_port = target_port
        self._listening = socket.create_server(("127.0.0.1", 0))
        self.port = self._listening.getsockname()[1]
        # For each connection and direction.
        self.bytes_per_s = float("inf")
        self._is_cut = False
        self._sockets = []

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _end(self._listening)
        self.restore()

    def cut(self):
        """Bytes vanish without a word, as in a partition."""
        self._is_cut = True

    def restore(self):
        """Connections that lived through a partition have lost bytes, so they end."""
        while self._sockets:
            _end(self._sockets.pop())
        self._is_cut = False

    def _accept(self):
        with suppress(OSError):
            while True:
                client, server = self._listening.accept()[0], socket.socket()
                self._sockets += [client, server]
                if server.connect_ex(("127.0.0.1", self.target_port)):
                    _end(client)
                    continue
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                time.sleep(len(data) / self.bytes_per_s)
                if not self._is_cut:
                    sink.sendall(data)
        _end(sink)


def _end(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
