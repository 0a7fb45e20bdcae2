"""Hands an execution and its spans to AWS's OpenTelemetry validator, which must be on the path."""

import io
import json
import os
import time

from aws_durable_execution_conformance_tests import validate
from aws_durable_execution_conformance_tests.clients import AwsClients
from aws_durable_execution_conformance_tests.extensions import ValidationContext
from aws_durable_execution_conformance_tests.history import load_yaml_file
from aws_durable_execution_conformance_tests_otel import long_running
from aws_durable_execution_conformance_tests_otel.extension import DEFAULT_OTEL_SERVICE_NAME, OtelExtension
from run import PATIENCE_SECONDS, REGION, Judge

SERVICE = DEFAULT_OTEL_SERVICE_NAME
LONG_DELAY_SECONDS = 5


class Bucket:
    """Stands in for S3: the objects are the files in a folder."""

    def __init__(self, folder):
        self.folder = folder

    def list_objects_v2(self, Bucket, Prefix):
        return {"Contents": [{"Key": path.name} for path in self.folder.iterdir()]}

    def get_object(self, Bucket, Key):
        return {"Body": io.BytesIO((self.folder / Key).read_bytes())}


class TraceJudge(Judge):
    def __init__(self, url, runs, output, spans):
        self.runs, self.folder = {run.function: run for run in runs}, output
        super().__init__(url, self.runs, output)
        self.clients = AwsClients({**self.clients, "s3": Bucket(spans)})
        os.environ["OTEL_COLLECTOR_S3_URI"] = "s3://spans"

    def further_errors(self, result):
        if (run := self.runs[result.function_name]).view is None:
            return []
        polling = {"otel_poll_timeout": 5, "otel_poll_interval": 1, "otel_poll_attempts": 2}
        context = ValidationContext(
            description_id=run.function,
            function_name=run.function,
            execution_arn=result.execution_arn,
            invocation_started_at_ms=result.invocation_started_at_ms,
            invocation_finished_at_ms=result.invocation_finished_at_ms,
            region=REGION,
            language="python",
            requirement=load_yaml_file(str(run.path)),
            execution_history=result.execution_history,
            output_dir=self.folder,
            placeholders={**result.placeholders, "EXECUTION_ARN": result.execution_arn},
            options={"otel_backend": "collector", "otel_service_name": SERVICE, **polling},
            aws_clients=self.clients,
        )
        return OtelExtension().validate_telemetry(context)

    def _validate(self, requirement, path, function):
        if (run := self.runs[function]).suite != long_running.SUITE:
            return super()._validate(requirement, path, function)
        # AWS's own command for this suite deploys a stack first, so its later stages are called one by one.
        state = self._launch(run)
        [execution] = state.executions
        while True:
            history = validate.get_execution_history(execution.execution_arn, self.aws_lambda)
            if (status := validate.get_execution_status(history)) in long_running.TERMINAL_STATUSES:
                break
            if now_ms() - state.launched_at_ms > PATIENCE_SECONDS * 1000:
                return ["The execution did not end."]
            long_running._send_due_callback(state, execution, history, self.aws_lambda, now_ms())
            time.sleep(1)
        validate.save_execution_history(function, history, output_dir=self.output)
        if long_running._premature_executions(state, {run.case: status}, {run.case: history}):
            return ["The execution ended before its delay had passed."]
        return long_running._validate_terminal_execution(
            state=state,
            execution=execution,
            history=history,
            requirement_path=run.path,
            clients=self.clients,
            output_dir=self.folder / run.view,
            finished_at_ms=now_ms(),
            backend="collector",
        ).errors

    def _launch(self, run):
        event, bindings = long_running._resolved_input(load_yaml_file(str(run.path)), LONG_DELAY_SECONDS)
        began = now_ms()
        reply = self.aws_lambda.invoke(
            FunctionName=run.function, Qualifier="$LATEST", InvocationType="Event", Payload=json.dumps(event)
        )
        execution = long_running.ExecutionState(run.case, run.function, reply["DurableExecutionArn"], began, bindings)
        return long_running.RunState(
            **dict.fromkeys(("name", "stack_name", "template", "source_revision"), "local"),
            language="python",
            view=run.view,
            region=REGION,
            delay_seconds=LONG_DELAY_SECONDS,
            launched_at_ms=began,
            executions=[execution],
        )


def now_ms():
    return int(time.time() * 1000)
