"""The fake GitHub, made unreliable, and the courier who mishandles its deliveries."""

import queue
import random
import sys
import threading
from collections import Counter
from contextlib import suppress

import httpx

from tests.support.github import Fault, GitHub, Pull, signed
from tests.support.github_server import Handler

_COURIERS = 4
FIRST_PROBE = 10**6
"""From this number on, pull requests are closed ones, which a fault has the service ask about."""


class Moment:
    """Lets a fault strike just when something happens. Whoever brought it about waits for the fault."""

    def __init__(self):
        self._waiting = queue.SimpleQueue()

    def happen(self, *details):
        with suppress(queue.Empty):
            self._waiting.get_nowait()(*details)

    def strike(self, action, patience=20):
        """Runs `action` at the next such moment. False if none came."""
        turn, done = threading.Lock(), threading.Event()

        def once(*details):
            if turn.acquire(blocking=False):
                try:
                    action(*details)
                finally:
                    done.set()

        self._waiting.put(once)
        return done.wait(patience) or (not turn.acquire(blocking=False) and done.wait())


class _Handler(Handler):
    def _handle(self):
        self.hub.is_quick.wait()
        return super()._handle()

    do_GET = do_POST = do_PATCH = do_DELETE = _handle

    def _rest(self, body):
        if self.command == "POST":
            # Outside the fake's lock, so that other requests go on.
            self.hub.lock.release()
            try:
                self.hub.before_write.happen(self.client_address[1])
            finally:
                self.hub.lock.acquire()
        return super()._rest(body)

    def _send(self, status, body, headers):
        if self.command == "POST" and status == 201:
            self.hub.after_write.happen()
            if self.route.endswith("/comments"):
                self.hub.after_comment.happen()
        super()._send(status, body, headers)

    def _count_write(self, is_content):
        if self.hub.kind == "github":
            super()._count_write(is_content)

    def _comments(self, number):
        if number:
            return super()._comments(number)
        return self._page([self.hub.comment_json(comment) for comment in self.hub.unheard()])

    def _pull(self, number):
        if int(number) < FIRST_PROBE:
            return super()._pull(number)
        return Pull(self.hub, int(number), "developer", None, state="closed", sha="1" * 40)

    def _page(self, items):
        self.query.setdefault("per_page", self.query.get("limit", 30))
        return super()._page(items)


class Forge(GitHub):
    """As `gitea` it has no limit on writes, which on GitHub would make a thousand builds last for hours."""

    def __init__(self, folder, kind, seed):
        super().__init__(folder / kind)
        self.kind, self.name, self.api_prefix = kind, f"acme/on-{kind}", "/api/v1" * (kind == "gitea")
        self.trouble = None
        """While it is a status, two requests in three get that."""
        self.is_quick = threading.Event()
        """While it is not set, no request is answered."""
        self.is_quick.set()
        self.results = Counter()
        """How many result comments there are: by pull request, by commit, and under None in all."""
        self.acknowledged, self.tally = set(), Counter()
        self.before_write, self.after_write, self.after_comment = Moment(), Moment(), Moment()
        self.after_receipt = Moment()
        self._rng, self._under_way = random.Random(f"{seed} {kind}"), queue.SimpleQueue()
        self._server.RequestHandlerClass, self._server.handle_error = _Handler, self._note_error

    def _note_error(self, *_):
        if not isinstance(error := sys.exception(), ConnectionError):
            self.violations.append(repr(error))

    def settings(self):
        return super().settings() | {"forge": self.kind}

    def take_fault(self, method, route):
        if not (status := self.trouble) or self._rng.random() < 1 / 3:
            return None
        self.tally[f"answers of {status}"] += 1
        if status == 429:
            return Fault(route, 429, headers={"Retry-After": "2"})
        return Fault(route, status, takes_effect=self._rng.random() < 0.5)

    def add_comment(self, number, author, body):
        with self.lock:
            if body.startswith("Commit ID: "):
                self.results.update([None, number, body.split()[2]])
            return super().add_comment(number, author, body)

    def unheard(self):
        """What a poll gets. With the acknowledged, it would make up for one that the inbox has lost."""
        recently = self.clock() - 20
        return [
            comment
            for comment in self.comments
            if comment.id not in self.acknowledged
            and (comment.created_at > recently or not (comment.author == "bot" or comment.reactions))
        ]

    def emit(self, kind, **payload):
        request = signed(kind, {**payload, "repository": self.repository_json()})
        request["headers"] = {k.replace("GitHub", self.kind): v for k, v in request["headers"].items()}
        fate = self._rng.choices(["on time", "dropped", "delayed", "duplicated"], [12, 2, 3, 3])[0]
        self.tally[f"deliveries {fate}"] += 1
        delays = {
            "on time": [0],
            "dropped": [],
            "delayed": [self._rng.uniform(0.2, 4)],
            "duplicated": [0, self._rng.choice([0, self._rng.uniform(0, 4)])],
        }
        comment_id = payload["comment"]["id"] if kind == "issue_comment" else None
        for delay in delays[fate]:
            parcel = (request, comment_id)
            timer = threading.Timer(delay, self._under_way.put, [parcel])
            timer.daemon = True
            timer.start()

    def send_webhooks_to(self, url):
        def deliver():
            while True:
                request, comment_id = self._under_way.get()
                with suppress(httpx.TransportError):  # a forge never tries again
                    if http.post(f"{url}/webhooks/{self.kind}", **request).status_code == 202:
                        self.acknowledged.add(comment_id)
                        if comment_id:
                            self.after_receipt.happen()
                        continue
                self.tally["deliveries that failed"] += 1

        http = httpx.Client(timeout=10, verify=False)
        for _ in range(_COURIERS):
            threading.Thread(target=deliver, daemon=True).start()
