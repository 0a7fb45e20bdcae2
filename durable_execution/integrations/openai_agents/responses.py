"""A model's response as it is stored: JSON in the form of OpenAI's Responses API, naming none of the library's classes.

It has `output`, `usage` and `response_id`, and those of `_OPTIONAL` that are not null.
"""

from typing import Any

from agents import ModelResponse, Usage
from agents.usage import deserialize_usage, serialize_usage
from openai.types.responses import Response

_OPTIONAL = ("request_id", "raw_usage", "checkpoint_reason", "end_turn")
_HAS_UPDATES = hasattr(ModelResponse, "_ordered_output")
"""From release 0.30, the library keeps the output's configuration updates apart from its other items."""


def make_response(**fields: Any) -> ModelResponse:
    given = {name: value for name, value in fields.items() if value is not None or name not in _OPTIONAL}
    return ModelResponse._from_provider_output(**given) if _HAS_UPDATES else ModelResponse(**given)


def to_stored(response: ModelResponse) -> dict[str, Any]:
    items = response._ordered_output() if _HAS_UPDATES else response.output
    return {
        "output": [item.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False) for item in items],
        "usage": serialize_usage(response.usage),
        "response_id": response.response_id,
        **{name: value for name in _OPTIONAL if (value := getattr(response, name, None)) is not None},
    }


def from_stored(stored: dict[str, Any]) -> ModelResponse:
    return make_response(
        output=Response.construct(output=stored["output"]).output,  # as leniently as the client reads a server's reply
        usage=deserialize_usage(stored["usage"]) if "usage" in stored else Usage(),
        response_id=stored.get("response_id"),
        **{name: stored[name] for name in _OPTIONAL if name in stored},
    )
