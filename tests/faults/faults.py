"""The kinds of fault, and when each strikes. Those of one lane come one by one, and lanes overlap."""

import itertools
import random
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

from tests.faults import damage
from tests.faults.authors import CALM
from tests.faults.clock import DAY
from tests.faults.forge import FIRST_PROBE
from tests.faults.stack import SERVICE, STORAGE, start_all
from tests.support.prerequisites import eventually

_FORGE = "forge"
_PAST_THE_FORGES_TIMEOUT = 32
_PAST_SQLITES_TIMEOUT = 33
_PAST_A_REPLICAS_TAKEOVER = 55
_TIME_TO_RECONNECT = 2.5
_STALLED = 60
"""More than any pool has threads."""


class Faults:
    def __init__(self, stack, forges, options):
        self._stack, self._forges, self._options = stack, forges, options
        self.struck = []
        """Each fault's kind, its target, and when it began and ended."""
        self._probes = itertools.count(FIRST_PROBE)
        self._afflicted, self._choosing = set(), threading.Lock()

    def lanes(self):
        """Each kind comes once, in this order, before any is drawn by its weight. The last three are slow."""
        weights = {
            self.freeze_runner: ("frozen runners", 8),
            self.answer_late: ("late", 4),
            self.slow_one_repository: ("slow", 3),
            self.damage_mirror: (STORAGE, 6),
            self.stall_uploads: ("uploads", 4),
            self.kill_service: (SERVICE, 15),
            self.kill_runner: ("runners", 18),
            self.answer_502: (_FORGE, 16),
            self.interrupt_database: (SERVICE, 7),
            self.fill_runners_disk: ("runners", 10),
            self.fill_services_disk: (SERVICE, 5),
            self.answer_429: (_FORGE, 10),
            self.move_clock: (SERVICE, 5),
            self.damage_blobs: (SERVICE, 4),
            self.lose_answers: (SERVICE, 3),
            self.kill_service_during_another_fault: (SERVICE, 3),
            self.freeze_service_as_it_writes: (SERVICE, 0.8),
            self.interrupt_database_for_long: (SERVICE, 0.2),
        }
        options, lanes = self._options, {}
        rng, count = random.Random(f"{options.seed} faults"), options.faults
        drawn = rng.choices(list(weights), [weight for _, weight in weights.values()], k=count)
        for index, kind in enumerate([*weights, *drawn][:count]):
            is_first, own = index < len(weights), random.Random(f"{options.seed} fault {index}")
            due = 0 if is_first else index * options.builds // count
            lanes.setdefault(weights[kind][0], []).append((due, kind, own, is_first))
        return list(lanes.values())

    def work(self, lane, results):
        for due, kind, rng, is_first in lane:
            eventually(lambda due=due: results() >= due, "builds between the faults", 600)
            time.sleep(rng.uniform(0, 1))
            kind(rng, aimed=is_first or rng.random() < 0.5)

    @contextmanager
    def _striking(self, kind, target, began=None):
        began = began or time.time()
        yield (noted := {})
        self.struck.append({"kind": kind, "target": target, "began": began, "ended": time.time(), **noted})
        print(f"{time.strftime('%T', time.gmtime(began))} {kind}: {target}, {time.time() - began:.1f} s")

    def _at_work(self, runners):
        """A runner with a job in progress that only a fault can end, or None if none comes."""

        def find():
            return next((r for r in runners if any(CALM in line for line in r.descendants().values())), None)

        with suppress(AssertionError):
            return eventually(find, "a job", 20, pause=0.1)
        return None

    @contextmanager
    def _on_the_service(self, kind, aimed):
        if aimed:
            self._at_work(self._stack.runners)
        with self._striking(kind, SERVICE):
            yield
        time.sleep(_TIME_TO_RECONNECT)

    @contextmanager
    def _on_a_runner(self, kind, rng, aimed):
        with self._choosing:
            spared = [runner for runner in self._stack.runners if runner not in self._afflicted]
            rng.shuffle(spared)
            self._afflicted.add(runner := (aimed and self._at_work(spared)) or spared[0])
        with self._striking(kind, runner.name):
            yield runner
        self._afflicted.remove(runner)

    def kill_service(self, rng, aimed):
        """Aimed, it strikes all replicas during a job. Or else one, at any time or at a delicate one."""
        replicas = self._stack.replicas if aimed else [rng.choice(self._stack.replicas)]
        forge, with_children = self._forges[0], rng.random() < 0.5
        moment = None if aimed else rng.choice([None, forge.after_comment, forge.after_receipt])
        began = []

        def kill():
            began.append(time.time())
            self._kill(replicas, with_children)

        if aimed:
            self._at_work(self._stack.runners)
        if not (moment and moment.strike(kill)):
            kill()
        with self._striking("kill -9 of the service", SERVICE, *began):
            start_all(replicas)
        time.sleep(_TIME_TO_RECONNECT)

    def _kill(self, replicas, with_children):
        for replica in replicas:
            replica.kill(with_children)
            replica.is_in_service = False

    def interrupt_database(self, rng, aimed):
        with self._on_the_service("database away", aimed):
            self._stack.database.interrupt(rng.uniform(0.5, 4), rng)

    def interrupt_database_for_long(self, rng, aimed):
        with self._on_the_service("database away for long", aimed):
            self._stack.database.interrupt(_PAST_SQLITES_TIMEOUT, rng)

    def fill_services_disk(self, rng, aimed):
        with self._on_the_service("full disk of the service", aimed):
            self._stack.disk.fill(rng.uniform(2, 5))

    def lose_answers(self, rng, aimed):
        with self._on_the_service("answers of the service lost", aimed):
            self._stack.balancer.loses_answers = True
            time.sleep(rng.uniform(2, 4))
            self._stack.balancer.loses_answers = False

    def kill_service_during_another_fault(self, rng, aimed):
        stack, replicas = self._stack, [rng.choice(self._stack.replicas)]
        others = [(stack.disk.fill, 6), (stack.database.interrupt, 6, rng)]
        with self._on_the_service("kill -9 without disk or database", aimed), ThreadPoolExecutor(1) as pool:
            other = pool.submit(*rng.choice(others))
            time.sleep(rng.uniform(0, 2))
            self._kill(replicas, with_children=True)
            start_all(replicas)
            other.result()

    def freeze_service_as_it_writes(self, rng, aimed):
        """The write reaches the forge only at the thaw, when another replica has long taken it over."""

        def freeze(port):
            for replica in self._stack.replicas:
                if any(connection.laddr.port == port for connection in replica.process.net_connections()):
                    frozen.extend([replica, time.time()])
                    replica.is_in_service = False
                    replica.process.suspend()
                    time.sleep(_PAST_A_REPLICAS_TAKEOVER)

        frozen = []
        eventually(lambda: self._forges[0].before_write.strike(freeze) and frozen, "a write", 600)
        replica, began = frozen
        with self._striking("frozen service", SERVICE, began):
            time.sleep(0.5)
            replica.process.resume()
            replica.await_ready()
        time.sleep(_TIME_TO_RECONNECT)

    def move_clock(self, rng, aimed):
        with self._on_the_service("clock a day off", aimed):
            self._stack.clock_shift[0] = rng.choice([-DAY, DAY])
            time.sleep(rng.uniform(2, 6))
            self._stack.clock_shift[0] = 0

    def damage_mirror(self, rng, aimed):
        replica, forge = rng.choice(self._stack.replicas), self._forges[not aimed and rng.random() < 0.3]
        mirror = replica.data_dir / "mirrors" / f"{forge.name}.git"
        eventually(lambda: any(mirror.glob("objects/pack/*.pack")), "a mirror", 600)
        with self._striking("damaged mirror", STORAGE):
            damage.spoil_mirror(mirror, rng)

    def damage_blobs(self, rng, aimed):
        with (
            self._striking("damaged blobs", STORAGE),
            damage.spoiling_blobs(self._stack.disk.path / "blobs", rng),
        ):
            time.sleep(rng.uniform(2, 5))

    def stall_uploads(self, rng, aimed):
        """A real one, and copies of it whose bodies never come."""

        def stall(head, address):
            with self._striking("stalled uploads", "uploads") as noted, ExitStack() as copies:
                with suppress(OSError):  # the replica has just been killed
                    for _ in range(_STALLED):
                        copies.enter_context(socket.create_connection(address)).sendall(head)
                noted["others_served"] = self._others_are_served(rng.uniform(4, 8))

        eventually(lambda: self._stack.balancer.upload.strike(stall), "an upload", 600)

    def slow_one_repository(self, rng, aimed):
        slow = self._forges[1]
        with self._striking("one repository hangs", "slow") as noted:
            slow.is_quick.clear()
            for _ in range(8):
                self._ask_about(slow, next(self._probes))
            time.sleep(2)
            noted["others_served"] = self._others_are_served(rng.uniform(10, 20))
            slow.is_quick.set()

    def _ask_about(self, forge, number):
        forge.emit("pull_request", action="edited", pull_request={"number": number})

    def _others_are_served(self, seconds):
        """Whether a webhook of the first repository is acted on within that time, which it then waits out."""
        forge, number, deadline = self._forges[0], next(self._probes), time.monotonic() + seconds
        seen = len(forge.requests)
        while time.monotonic() < deadline:
            if served := any(route.endswith(f"/pulls/{number}") for _, route, _ in forge.requests[seen:]):
                break
            self._ask_about(forge, number)
            time.sleep(0.5)
        time.sleep(max(0, deadline - time.monotonic()))
        return served

    def kill_runner(self, rng, aimed):
        with self._on_a_runner("kill -9 of a runner", rng, aimed) as runner:
            runner.kill(with_children=rng.random() < 0.5)
            time.sleep(self._options.lease + 2 if not aimed and rng.random() < 0.2 else rng.uniform(0, 1))
            start_all([runner])

    def freeze_runner(self, rng, aimed):
        with self._on_a_runner("frozen runner", rng, aimed) as runner:
            runner.process.suspend()
            time.sleep(self._options.lease + 2)
            runner.process.resume()

    def fill_runners_disk(self, rng, aimed):
        with self._on_a_runner("full disk of a runner", rng, aimed) as runner:
            runner.disk.fill(rng.uniform(0.3, 3))

    def answer_502(self, rng, aimed):
        self._trouble(502, rng)

    def answer_429(self, rng, aimed):
        self._trouble(429, rng)

    def _trouble(self, status, rng):
        with self._striking(f"forge answers {status}", _FORGE):
            for forge in self._forges:
                forge.trouble, forge.git_is_down = status, status == 502 and rng.random() < 0.5
            time.sleep(rng.uniform(1.5, 4))
            for forge in self._forges:
                forge.trouble, forge.git_is_down = None, False

    def answer_late(self, rng, aimed):
        def dawdle():
            with self._striking("forge answers too late", _FORGE):
                time.sleep(_PAST_THE_FORGES_TIMEOUT)

        moment = self._forges[0].after_comment if aimed else self._forges[0].after_write
        eventually(lambda: moment.strike(dawdle), "a write", 600)
