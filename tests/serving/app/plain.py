"""Functions that use no SDK."""

import json
import os
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit


def hold(folder, content):
    """Shows `content` to the test, and waits for the reply that it leaves."""
    draft, reply = Path(folder, "draft"), Path(folder, "reply")
    draft.write_text(json.dumps({"pid": os.getpid(), **content}))
    draft.rename(Path(folder, "call"))
    while not reply.exists():
        time.sleep(0.01)
    answer = json.loads(reply.read_text())
    reply.unlink()
    return answer


def input_of(event):
    return json.loads(event["InitialExecutionState"]["Operations"][0]["ExecutionDetails"].get("InputPayload", "null"))


def identity(context):
    return {"arn": context.invoked_function_arn, "tenant": context.tenant_id}


def puppet(event, context):
    """Leaves the whole invocation to the test."""
    return hold(input_of(event), {"event": event, **identity(context)})


def instant(event, context):
    if (given := input_of(event)) == "fail":
        return {"Status": "FAILED", "Error": {"ErrorType": "Declined", "ErrorMessage": "no funds"}}
    return {"Status": "SUCCEEDED", "Result": json.dumps({"input": given, **identity(context)})}


def nest(calls):
    """Calls itself, `calls` deep. It sends the User-Agent that boto3 would, without the cost of importing that."""
    if not calls:
        return "bottom"
    with closing(HTTPConnection(urlsplit(os.environ["AWS_ENDPOINT_URL"]).netloc)) as connection:
        headers = {"User-Agent": f"app/{os.environ['AWS_SDK_UA_APP_ID']}"}
        connection.request("POST", "/2015-03-31/functions/Plain/invocations", json.dumps({"nest": calls - 1}), headers)
        reply = connection.getresponse()
        return reply.getheader("x-amzn-ErrorType") or json.load(reply)


def handler(event, context):
    for line in event.get("print", ()):
        print(line)
    if "raise" in event:
        raise ValueError(event["raise"])
    if "exit" in event:
        os._exit(event["exit"])
    if "touch" in event:
        Path(event["touch"]).touch()
    if "hold" in event:
        return hold(event["hold"], {})
    if "nest" in event:
        return nest(event["nest"])
    if "variable" in event:
        return os.environ[event["variable"]]
    if "call" in event:
        import boto3

        if "after" in event:
            hold(event["after"], {})
        return json.load(boto3.client("lambda").invoke(**event["call"])["Payload"])
    return {"pid": os.getpid(), **identity(context)}
