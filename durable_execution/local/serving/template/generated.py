"""Recognises the logical ids of the resources that SAM adds to a template."""

import re
from typing import Any

_STANDALONE = re.compile(
    r"Serverless(RestApi|HttpApi|DeploymentApplication)\w*|(ApiGatewayDomainName(V2)?|RecordSetGroup)[0-9a-f]{10}"
    r"|\w+(Role|Url|Stage|DeploymentGroup)"
)
_SUFFIX = re.compile(
    r"\w*(Permissions?|Policy|Mapping)\w*|EventInvokeConfig\w*|Deployment[0-9a-f]{10}|UsagePlan(Key)?|ApiKey"
    r"|URLInvokeAllowPublicAccess|Schema|DomainName\w*|ApiCache"
)
_HASH = "[0-9a-f]{10}"


def alias_suffix(alias: str) -> str:
    """What follows a function's logical id in that of its AutoPublishAlias."""
    return "Alias" + alias.replace("-", "D").replace("_", "U")


def owners(logical_id: str, resources: dict[str, Any]) -> list[tuple[str, str, str]]:
    """The id and type of each SAM resource whose id starts this one, and the rest of this one. The longest is first."""
    found = []
    for length in range(min(len(logical_id) - 1, 255), 0, -1):
        resource = resources.get(logical_id[:length])
        if isinstance(resource, dict) and str(kind := resource.get("Type")).startswith("AWS::Serverless::"):
            found.append((logical_id[:length], str(kind), logical_id[length:]))
    return found


def is_version(suffix: str) -> bool:
    return bool(re.fullmatch(f"Version({_HASH})?", suffix))


def is_layer_version(suffix: str) -> bool:
    return bool(re.fullmatch(_HASH, suffix))


def is_other(logical_id: str, resources: dict[str, Any]) -> bool:
    """Whether SAM would make such a resource, of a type that does not exist locally."""
    for owner, _, suffix in owners(logical_id, resources):
        properties = resources[owner].get("Properties")
        events = properties.get("Events") if isinstance(properties, dict) else None
        if _SUFFIX.fullmatch(suffix) or (isinstance(events, dict) and suffix.startswith(tuple(events))):
            return True
    return bool(_STANDALONE.fullmatch(logical_id))
