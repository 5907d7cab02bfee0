"""Brings an agent in the lab to a port on this machine's loopback, for a browser.

Chromium can't run in the lab's network: it drops its requests whenever a pod's link comes or goes.
"""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from tests.e2e import lab


@contextmanager
def tunnel_to(url):
    """Gives the URL that stands for `url`, which has no path."""
    target = urlsplit(url)

    class Pipe(socketserver.BaseRequestHandler):
        def handle(self):
            address = target.hostname, target.port
            with suppress(OSError), lab.in_network(socket.create_connection, address) as far:
                peers = {self.request: far, far: self.request}
                while chunk := (ready := select.select(peers, [], [])[0][0]).recv(65536):
                    peers[ready].sendall(chunk)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Pipe, bind_and_activate=False) as server:
        server.daemon_threads, server.request_queue_size = True, 64
        server.server_bind()
        server.server_activate()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
