"""Keeps each name's current execution, open slots and published value in a DynamoDB table."""

import json
import re
import threading
import time
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from ..chains.directory import BaseDirectory, Listing
from ..protocol.continuations import Origin
from ..protocol.qualifiers import execution_name_of, function_name_of
from ..serialization.faults import clip

__all__ = ["Directory", "DirectoryError"]

_VERSION = 1
_KEPT_SECONDS = (366 + 90 + 1) * 86_400
"""Longer than an execution can last and then be retained."""
_FIXES = {
    "AccessDeniedException": "Allow dynamodb:GetItem on it, and dynamodb:PutItem for the function.",
    "ResourceNotFoundException": "Create the table, or correct its name.",
    "ValidationException": "Its only key must be the string attribute `id`.",
}


class DirectoryError(OSError):
    """The table cannot be used."""


class Directory(BaseDirectory):
    """Give the same one to `durable_execution(directory=)` and to `DurableClient(directory=)`.

    `table` is the name or ARN of a table whose only key is the string `id`. `client` is a boto3 DynamoDB client; by
    default one is made when it is first needed. History stays the truth: a lost or stale write costs a read.
    """

    def __init__(self, table: str, *, client: Any = None) -> None:
        if not isinstance(table, str) or not re.fullmatch(r"[\w.-]{3,255}|arn:[\w.:/-]{1,1020}", table, re.ASCII):
            raise ValueError(f"Directory needs a table's name or ARN, not {clip(repr(table), 100)}.")
        if client is not None and not hasattr(client, "put_item"):
            raise TypeError(f"client= got {type(client).__name__}. Pass boto3.client('dynamodb').")
        self._table, self._client = table, client
        self._lock = threading.Lock()

    def _find(self, function: str, name: str) -> Listing | None:
        if (item := self._get(_name_key(function, name))) is None:
            return None
        return Listing(
            _origin_in(item),
            int(item["generation"]["N"]),
            int(item["revision"]["N"]),
            item["arn"]["S"],
            {int(slot): callback_id for slot, callback_id in json.loads(item["slots"]["S"]).items()},
            item.get("published", {}).get("S"),
            item["closed"]["BOOL"],
        )

    def _origin_of(self, arn: str) -> Origin | None:
        return None if (item := self._get(f"execution/{arn}")) is None else _origin_in(item)

    def _store(self, listing: Listing, *, is_new: bool) -> None:
        origin = listing.origin
        common = {
            "version": {"N": str(_VERSION)},
            "first": {"S": origin.arn},
            "started": {"N": str(origin.started_ms)},
            "input": {"S": origin.input_digest},
        }
        if is_new:
            self._call("put_item", Item={"id": {"S": f"execution/{listing.arn}"}, **common})
        order = {"S": f"{origin.started_ms:015}.{listing.generation:012}.{listing.revision + 1:06}"}
        item = {
            "id": {"S": _name_key(function_name_of(origin.arn), execution_name_of(origin.arn))},
            **common,
            "order": order,
            "generation": {"N": str(listing.generation)},
            "revision": {"N": str(listing.revision)},
            "arn": {"S": listing.arn},
            "slots": {"S": json.dumps(listing.slots)},
            "closed": {"BOOL": listing.is_closed},
            "expires": {"N": str(int(time.time()) + _KEPT_SECONDS)},
            **({} if listing.published is None else {"published": {"S": listing.published}}),
        }
        self._call(
            "put_item",
            Item=item,
            # An invocation that was superseded may still be running.
            ConditionExpression="attribute_not_exists(#order) OR #order <= :order",
            ExpressionAttributeNames={"#order": "order"},
            ExpressionAttributeValues={":order": order},
        )

    def _get(self, key: str) -> dict[str, Any] | None:
        item: dict[str, Any] | None = self._call("get_item", Key={"id": {"S": key}}, ConsistentRead=True).get("Item")
        if item is not None and item.get("version") != {"N": str(_VERSION)}:
            raise DirectoryError(
                f"The item {key!r} in {self._table} is not one that this release wrote. Upgrade the SDK, and let "
                "nothing else write to the table."
            )
        return item

    def _call(self, method: str, **parameters: Any) -> dict[str, Any]:
        try:
            reply: dict[str, Any] = getattr(self._dynamodb(), method)(TableName=self._table, **parameters)
        except ClientError as error:
            code = error.response.get("Error", {}).get("Code", "")
            # The second is `serve`, which has no tables. Its executions are found without one.
            if code in ("ConditionalCheckFailedException", "UnknownOperationException"):
                return {}
            message = f"The table {self._table}: {str(error).rstrip('.')}. {_FIXES.get(code, '')}"
            raise DirectoryError(message.strip()) from error
        except BotoCoreError as error:
            raise DirectoryError(f"The table {self._table} could not be reached. {error}") from error
        return reply

    def _dynamodb(self) -> Any:
        with self._lock:
            if self._client is None:
                import boto3
                from botocore.config import Config

                retries = {"mode": "standard", "total_max_attempts": 3}
                config = Config(connect_timeout=2, read_timeout=5, retries=retries)
                self._client = boto3.Session().client("dynamodb", config=config)  # the default is not thread-safe
            return self._client


def _name_key(function: str, name: str) -> str:
    return f"name/{function}/{name}"


def _origin_in(item: dict[str, Any]) -> Origin:
    return Origin(item["first"]["S"], int(item["started"]["N"]), item["input"]["S"])
