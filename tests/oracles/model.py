"""Holds calls against botocore's models, in the parts that tests/local/model.py leaves out: URLs, headers and Logs."""

import functools
import json
from urllib.parse import parse_qsl, unquote, urlsplit

from botocore.loaders import Loader
from botocore.model import ServiceModel

from tests.local.model import _check


@functools.cache
def operation(service, name):
    """With `long` read as `integer` and `blob` as `string`, which differ in nothing that is checked."""
    return _service(service).operation_model(name)


@functools.cache
def _service(service):
    description = Loader().load_service_model(service, "service-2")
    for shape in description["shapes"].values():
        shape["type"] = {"long": "integer", "blob": "string"}.get(shape["type"], shape["type"])
    return ServiceModel(description)


def _located(shape, location, found, ignored=lambda name: False):
    """The members that travel in `location`. A name that the model lacks is kept, for the check to refuse."""
    members = {
        member.serialization["name"].lower(): (key, member)
        for key, member in shape.members.items()
        if member.serialization.get("location") == location
    }
    values = {}
    for name, text in found:
        key, member = members.get(name.lower(), (f"{location} {name}", None))
        if member is not None or not ignored(name.lower()):
            values[key] = int(text) if member is not None and member.type_name == "integer" else text
    return values


def parameters_of(method, target, body):
    """The name and the parameters of a call that the SDK sent."""
    model = operation("lambda", "CheckpointDurableExecution" if method == "POST" else "GetDurableExecutionState")
    url = urlsplit(target)
    arn = url.path.split("/")[3]
    assert (method, url.path) == (model.http["method"], model.http["requestUri"].format(DurableExecutionArn=arn))
    query = _located(model.input_shape, "querystring", parse_qsl(url.query, keep_blank_values=True))
    return model.name, {"DurableExecutionArn": unquote(arn), **query, **json.loads(body or "{}")}


def check_parameters(service, name, parameters):
    _check(parameters, operation(service, name).input_shape, name)


def check_reply(service, name, status, headers, body):
    model = operation(service, name)
    if status >= 400:
        reply = json.loads(body)
        code = reply.pop("__type", None)
        if service == "logs":
            reply.pop("message", None)  # part of its protocol, so not of its model
        else:
            code = headers["x-amzn-ErrorType"]
        shape = {shape.name: shape for shape in model.error_shapes}.get(code)
        assert shape is not None, f"{name} has no error {code}"
        assert status == shape.metadata.get("error", {}).get("httpStatusCode", 400), code
        _check(reply, shape, code)
    elif name == "Invoke":
        assert status in (200, 202, 204)
        members = _located(model.output_shape, "header", headers.items(), lambda name: not name.startswith("x-amz-"))
        _check(members, model.output_shape, name)
    else:
        assert status == model.http.get("responseCode", 200)
        if model.output_shape is not None:
            _check(json.loads(body), model.output_shape, name)
