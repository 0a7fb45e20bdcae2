"""The calls of the HTTP API that stop executions in bulk."""

import asyncio
import time

from aiohttp import web

from durable_execution.local import values
from durable_execution.local.jobs import JOB_TYPE, Job, Jobs
from durable_execution.local.serving.dispatcher import Dispatcher
from durable_execution.local.serving.requests import flag, max_items, read_object, versions_asked

_FUNCTION = "/2025-12-01/functions/{function:[^/]+}"
# Together, Lambda's limit of 300 stops a second.
_TURN_SECONDS = 0.1
_STOPS_IN_A_TURN = 30
_status = values.one_of("IN_PROGRESS", "CANCELLING", "CANCELLED", "COMPLETED", "FAILED", "TIMED_OUT")
_type = values.one_of(JOB_TYPE)


class JobRoutes:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._jobs = Jobs(dispatcher.service, time.time)

    def table(self) -> list[web.RouteDef]:
        return [
            web.post(f"{_FUNCTION}/durable-executions/stop", self._start),
            web.get(f"{_FUNCTION}/durable-execution-jobs", self._list),
            web.get(f"{_FUNCTION}/durable-execution-jobs/job", self._get),
            web.post(f"{_FUNCTION}/durable-execution-jobs/cancel", self._cancel),
        ]

    async def _start(self, request: web.Request) -> web.Response:
        body = await read_object(request)
        job = self._jobs.start(*versions_asked(self._dispatcher.catalog, request), body)
        asyncio.get_running_loop().call_later(_TURN_SECONDS, self._take_turn, job)
        return web.json_response({**job.brief(), "StartTimestamp": job.started_at})

    async def _list(self, request: web.Request) -> web.Response:
        query = request.query
        _type(query.get("JobType", JOB_TYPE), "JobType")
        page = self._jobs.page(
            *versions_asked(self._dispatcher.catalog, request),
            query.get("Marker"),
            max_items(request),
            statuses=[_status(status, "JobStatuses") for status in query.getall("JobStatuses", ())],
            dry_run=flag(request, "DryRun", False) if "DryRun" in query else None,
        )
        return web.json_response(page)

    async def _get(self, request: web.Request) -> web.Response:
        return web.json_response(self._job(request).describe())

    async def _cancel(self, request: web.Request) -> web.Response:
        self._jobs.cancel(job := self._job(request))
        return web.json_response(job.brief())

    def _job(self, request: web.Request) -> Job:
        function_arn, _ = versions_asked(self._dispatcher.catalog, request)
        return self._jobs.find(function_arn, request.query.get("JobId"))

    def _take_turn(self, job: Job) -> None:
        self._jobs.advance(job, _STOPS_IN_A_TURN)
        self._dispatcher.commit()
        if job.ended_at is None:
            asyncio.get_running_loop().call_later(_TURN_SECONDS, self._take_turn, job)
