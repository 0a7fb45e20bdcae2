"""The random workflows of the replay simulation, with every result behind a slow store."""

import io
import random
from collections import Counter
from functools import partial

from durable_execution import CancellationTokenSource, durable_execution
from durable_execution.integrations.s3 import S3Offload
from tests.replay import simulation


class SlowClient:
    """Stands in for moto, which would take minutes for this many calls. Its delays are on the virtual clock."""

    def __init__(self):
        self.calls = Counter()
        self._objects = {}
        self._random = random.Random(0)
        self._token = CancellationTokenSource().token

    def _travel(self, call):
        self.calls[call] += 1
        self._token.sleep(self._random.choice((0.001, 0.001, 0.03, 0.3)))

    def put_object(self, Key, Body, **_):
        self._travel("put")
        self._objects[Key] = Body

    def get_object(self, Key, **_):
        self._travel("get")
        return {"Body": io.BytesIO(self._objects[Key])}


class Simulation(simulation.Simulation):
    def intercept(self, request, send):
        if any(update["SubType"] != "Cancel" for update in request["Updates"]):
            return super().intercept(request, send)
        # A poll or an outside cancel can be sent during a download. A crash there would cut a replay short, which
        # the check takes for a divergence.
        crashes, self.crashes_left = self.crashes_left, 0
        try:
            return super().intercept(request, send)
        finally:
            self.crashes_left = crashes


async def simulate(monkeypatch, seeds):
    client = SlowClient()
    offloading = partial(durable_execution, serializer=S3Offload("results", threshold=0, client=client))
    monkeypatch.setattr(simulation, "durable_execution", offloading)
    monkeypatch.setattr(simulation, "Simulation", Simulation)
    problems, counts = await simulation.simulate(seeds)
    return problems, counts + client.calls


async def test_every_replay_decides_as_the_live_run_did(monkeypatch):
    problems, counts = await simulate(monkeypatch, range(60))

    assert problems == {}
    assert all(counts[kind] for kind in ("put", "get", "crashes", "batches", "Cancel records")), counts
