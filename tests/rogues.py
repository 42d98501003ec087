"""Stand-ins for a daemon that has gone wrong."""

import contextlib
import json
import socket
import struct
import threading

from nova_kdqn import protocol


def framed(reply):
    body = json.dumps(reply).encode()
    return protocol.HEADER.pack(b"KDQ", protocol.VERSION, len(body)) + body


# What each sends for a request about three hosts; None says nothing and stays connected.
REPLIES = {
    "silent": None,
    "hangs up": b"",
    "garbage": b"\xff" * 64,
    "half a reply": framed({"order": [2, 1, 0], "active": True})[:-5],
    "another version": b"KDQ\x63" + struct.pack("<I", 2) + b"{}",
    "an old daemon": protocol.HEADER.pack(b"KDQ", 1, 15) + b'{"error": "no"}',
    "oversized": protocol.HEADER.pack(b"KDQ", protocol.VERSION, 2**31),
    "no hosts": framed({"order": [], "active": True}),
    "unknown hosts": framed({"order": [7, 8, 9], "active": True}),
    "negative hosts": framed({"order": [-1, -2, -3], "active": True}),
    "one host thrice": framed({"order": [2, 2, 2], "active": True}),
    "nan": framed({"order": [float("nan")] * 3, "active": True}),
    "short list": framed({"order": [2], "active": True}),
    "not an object": framed([2, 1, 0]),
    "an error": framed({"error": "no"}),
}


@contextlib.contextmanager
def serving(path, reply):
    """Yield a function that returns how many connections have been made so far."""
    accepted, lock = [], threading.Lock()

    def accept():
        with lock, contextlib.suppress(BlockingIOError):
            while True:
                accepted.append(connection := listener.accept()[0])
                if reply is not None:
                    with contextlib.suppress(OSError):
                        connection.sendall(reply)
                        connection.shutdown(socket.SHUT_WR)
        return len(accepted)

    def serve():
        while not done.wait(0.002):
            accept()

    done = threading.Event()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        listener.listen(128)
        listener.setblocking(False)
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield accept
        finally:
            done.set()
            thread.join()
            for connection in accepted:
                connection.close()
