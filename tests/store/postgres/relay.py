"""A network between one store and the tests' server, which can be made to fail."""

import contextlib
import socket
import tempfile
import threading


class Relay:
    def __init__(self, server, url):
        self._target = f"{server.folder}/.s.PGSQL.5432"
        self._folder = tempfile.TemporaryDirectory(prefix="stoker-relay-")
        self.url = url.replace(str(server.folder), self._folder.name)
        self._listener = socket.socket(socket.AF_UNIX)
        self._sockets = []
        self.open = threading.Event()
        """While it is clear nothing gets through, and both ends stay connected."""
        self.behaviour = lambda data: "pass"
        """For what the store sends: `pass`, `drop`, `lose the answer` or `stall`."""

    def __enter__(self):
        self._listener.bind(f"{self._folder.name}/.s.PGSQL.5432")
        self._listener.listen()
        self.open.set()
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.open.set()
        _end(self._listener, *self._sockets)
        for each in [self._listener, *self._sockets]:
            each.close()
        self._folder.cleanup()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, far = self._listener.accept()[0], socket.socket(socket.AF_UNIX)
                self._sockets += [near, far]
                far.connect(self._target)
                threading.Thread(target=self._send, args=[near, far], daemon=True).start()
                threading.Thread(target=self._answer, args=[near, far], daemon=True).start()

    def _send(self, near, far):
        with contextlib.suppress(OSError):
            while data := near.recv(1 << 16):
                self.open.wait()
                match self.behaviour(data):
                    case "drop":
                        break
                    case "lose the answer":
                        _end(near)
                        far.sendall(data)
                        return
                    case "stall":  # the server is left in the middle of a statement
                        far.sendall(data[:-5])
                        continue
                far.sendall(data)
        _end(near, far)

    def _answer(self, near, far):
        with contextlib.suppress(OSError):
            while data := far.recv(1 << 16):
                self.open.wait()
                near.sendall(data)
        self.open.wait()
        _end(near, far)


def _end(*sockets):
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
