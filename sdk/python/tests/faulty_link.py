"""A loopback TCP relay whose connections a test can cut."""

import contextlib
import socket
import threading
from urllib.parse import urlsplit


class Relay:
    def __init__(self, url):
        self._target = ("127.0.0.1", urlsplit(url).port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.connections = 0
        # Bytes from midcall that are to be lost, once, together with their connection.
        self.lose = None
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    server = socket.create_connection(self._target)
                except ConnectionError:
                    client.close()
                    continue
                self._sockets += [client, server]
                self.connections += 1
                for ends in ((client, server, False), (server, client, True)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink, from_midcall):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if from_midcall and self.lose and self.lose in data:
                    self.lose = None
                    break
                sink.sendall(data)
        _shut(source, sink)

    def cut(self):
        _shut(*self._sockets)

    def close(self):
        _shut(self._listener, *self._sockets)
        for each in (self._listener, *self._sockets):
            each.close()


def _shut(*sockets):
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
