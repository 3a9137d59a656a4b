"""Ports for servers that cannot choose their own, and for addresses at which nobody may listen."""

import socket

# Below the range from which the system gives ports to other programs.
PORTS = range(20_000, 27_000)
_held = []


def reserve_port():
    """A free TCP port that no other test process is given while this one lives, even when nothing listens on it.

    The reservation is the UDP port of the same number, which the system releases however the process ends.
    """
    for port in PORTS:
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind(("127.0.0.1", port))
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            reservation.close()
        else:
            _held.append(reservation)
            return port
    raise OSError(f"No port in {PORTS} is free.")
