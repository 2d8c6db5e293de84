"""The one address of the service. It passes each connection to any replica that is in service."""

import random
import select
import socket
import threading
from contextlib import suppress

from tests.faults.forge import Moment


class Balancer:
    def __init__(self, replicas, seed):
        self.loses_answers = False
        """While set, one answer in three is cut off, after the service has done what was asked."""
        self.upload = Moment()
        """When an upload of artifacts begins. It gives the request's head, and the replica's address."""
        self._replicas, self._rng = replicas, random.Random(f"{seed} balancer")
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while True:
            threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError):
            if ready := [replica for replica in self._replicas if replica.is_in_service]:
                with socket.create_connection(("127.0.0.1", self._rng.choice(ready).port)) as service:
                    self._relay(client, service)

    def _relay(self, client, service):
        for end in (client, service):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while True:
            for source in select.select([client, service], [], [])[0]:
                data = source.recv(2**16)
                if not data or (source is service and self.loses_answers and self._rng.random() < 1 / 3):
                    return
                (client if source is service else service).sendall(data)
                if data.startswith(b"PUT "):
                    self.upload.happen(data.partition(b"\r\n\r\n")[0] + b"\r\n\r\n", service.getpeername())
