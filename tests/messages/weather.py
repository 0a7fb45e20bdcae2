"""A service that misbehaves: it throttles, loses replies, delivers requests late and reads from the past."""

import random
from collections import Counter
from contextlib import suppress
from dataclasses import replace

from durable_execution.chains.directory import BaseDirectory
from durable_execution.local import history, listings
from durable_execution.local.refusals import not_found
from durable_execution.protocol.qualifiers import execution_name_of, function_name_of
from durable_execution.protocol.transport import ServiceError
from durable_execution.testing.faults import crash

STALE_SECONDS = 0.5


class Weather:
    """Stands between a runner's service and all who call it. `crash_at` counts the calls that functions make."""

    def __init__(self, runner, seed, rate, crash_at=None):
        self.calls = 0
        self.struck = Counter()
        self._world, self._api = runner._world, runner._platform.api
        self._seed, self._rate, self._crash_at = seed, rate, crash_at
        self._draws = {}
        runner._platform.api = self.call
        runner._platform.interceptors.append(lambda request, send: self._pass("checkpoint", "checkpoint", send))

    def call(self, caller, method, parameters):
        def send():
            return self._api(caller, method, parameters)

        who = "function" if caller else "sender"
        if method.startswith("get_") and "Marker" not in parameters and self._draw(who).random() < 3 * self._rate:
            return self._pass(who, method, lambda: self._stale(who, method, parameters))
        return self._pass(who, method, send)

    def _draw(self, who):
        return self._draws.setdefault(who, random.Random(f"{self._seed} {who}"))

    def _pass(self, who, method, send):
        if who != "sender":
            self.calls += 1
            if self._crash_at is not None and self._crash_at[0] == self.calls:
                self.struck[f"crash at {method}"] += 1
                if self._crash_at[1]:
                    with suppress(ServiceError):
                        send()
                raise crash("the call", stored=self._crash_at[1]).error()
        draw = self._draw(who)
        if draw.random() >= self._rate:
            return send()
        kind = draw.choice(["throttle", "lost reply", "lost reply", "late request"])
        if kind == "late request" and (who == "checkpoint" or method.startswith(("get_", "list_"))):
            kind = "throttle"
        self.struck[kind] += 1
        if kind == "throttle":
            raise ServiceError(429, "TooManyRequestsException", "Rate exceeded")
        if kind == "lost reply":
            _ignoring_refusal(send)
        else:
            self._world.later(draw.uniform(0, 1), lambda: _ignoring_refusal(send))
        raise ServiceError(0, "ConnectionError", "The reply was lost")

    def _stale(self, who, method, parameters):
        self.struck["stale read"] += 1
        execution = self._world.service.execution(parameters["DurableExecutionArn"])
        then = self._world.clock.epoch_ms() - 1000 * self._draw(who).uniform(0, STALE_SECONDS)
        if execution.root.started_at > then:
            raise not_found("Durable execution not found")
        if method == "get_durable_execution":
            description = history.describe(execution)
            if execution.closed and execution.root.ended_at > then:
                kept = description.keys() - {"Result", "Error", "EndTimestamp"}
                return {key: description[key] for key in kept} | {"Status": "RUNNING"}
            return description
        count = next((index for index, event in enumerate(execution.events) if event.at > then), None)
        return listings.history_page(
            replace(execution, events=execution.events[:count]),
            None,
            parameters["MaxItems"],
            reverse=bool(parameters.get("ReverseOrder")),
            with_data=parameters["IncludeExecutionData"],
        )


def _ignoring_refusal(send):
    with suppress(ServiceError):
        send()


class FlakyDirectory(BaseDirectory):
    """Loses writes without a word, and gives out old listings."""

    def __init__(self, seed, rate):
        self._writes, self._reads, self._rate = random.Random(f"{seed} w"), random.Random(f"{seed} r"), rate
        self._listings, self._origins = {}, {}

    def _find(self, function, name):
        listings = self._listings.get((function, name), [None])
        return self._reads.choice(listings) if self._reads.random() < self._rate else listings[-1]

    def _origin_of(self, arn):
        return self._origins.get(arn)

    def _store(self, listing, *, is_new):
        if self._writes.random() >= self._rate:
            self._origins[listing.arn] = listing.origin
            key = function_name_of(listing.origin.arn), execution_name_of(listing.origin.arn)
            self._listings.setdefault(key, []).append(listing)
