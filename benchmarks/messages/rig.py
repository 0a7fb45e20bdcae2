"""`serve`, with the counter and perhaps a table, all on loopback."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from benchmarks.stub.table import Table, loopback_client, start_table


@dataclass
class Rig:
    sender: Any
    observer: Any
    """A second boto3 client, so that the benchmark's own reads are not counted as the sender's."""
    table: Table | None
    meter: TextIO


@contextmanager
def start_rig(*, directory: bool) -> Iterator[Rig]:
    with ExitStack() as stack:
        meter = stack.enter_context(tempfile.NamedTemporaryFile("r"))
        settings = {k: v for k, v in os.environ.items() if not k.startswith("AWS_") and k != "TABLE"}
        settings = {k: v for k, v in settings.items() if not k.lower().endswith("_proxy")}
        settings |= {"AWS_EC2_METADATA_DISABLED": "true", "METER": meter.name}
        if table := stack.enter_context(start_table()) if directory else None:
            settings |= {"TABLE": table.name, "AWS_ENDPOINT_URL_DYNAMODB": table.url}
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (template := folder / "template.json").write_text(json.dumps(_template()))
        command = [sys.executable, "-m", "durable_execution.cli", "serve", "--port", "0", "--json", "--template"]
        server = stack.enter_context(subprocess.Popen([*command, template], env=settings, stdout=subprocess.PIPE))
        stack.callback(server.terminate)
        assert server.stdout is not None
        if not (ready := server.stdout.readline()):
            raise SystemExit("The server did not start. Its error is above.")
        url = json.loads(ready)["url"]
        sender, observer = (stack.enter_context(closing(loopback_client("lambda", url))) for _ in range(2))
        yield Rig(sender, observer, table, stack.enter_context(open(meter.name)))


def _template() -> dict[str, Any]:
    properties = {
        "Runtime": "python3.13",
        "CodeUri": str(Path(__file__).parent),
        "Handler": "counter.handler",
        "Timeout": 60,
        "DurableConfig": {"ExecutionTimeout": 86_400},
        "RecursiveLoop": "Allow",
        "Policies": [{"Statement": [{"Effect": "Allow", "Action": "lambda:*", "Resource": "*"}]}],
    }
    return {"Resources": {"Counter": {"Type": "AWS::Serverless::Function", "Properties": properties}}}
