"""Keeps results that are too large for history in S3."""

import hashlib
import json
import re
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from botocore import exceptions as boto_errors

from ..errors import SerializationError
from ..operations.arguments import check_serializer
from ..protocol.limits import PAYLOAD_BYTES, utf8_size
from ..serialization import Serializer
from ..serialization.faults import clip
from ..serialization.offloading import PayloadStore

__all__ = ["S3Offload"]

# In the tagged form, so that code which has lost its S3Offload fails, and does not take a reference for the value.
_MARK = '{"$t":"s3",'
_VERSION = 1
_PREFIX_BYTES = 1024 - 64  # S3's longest key, less the digest

_PASSING_STATUSES = frozenset({408, 429, 500, 502, 503, 504})
_PASSING_CODES = frozenset(
    {
        "BadDigest",
        "ConditionalRequestConflict",
        "ExpiredToken",
        "IncompleteBody",
        "KMS.KMSInternalException",
        "KMS.ThrottlingException",
        "OperationAborted",
        "RequestTimeTooSkewed",
        "RequestTimeout",
        "Throttling",
        "ThrottlingException",
        "TokenRefreshRequired",
        "XAmzContentSHA256Mismatch",
    }
)
_PASSING_ERRORS = (
    boto_errors.ConnectionError,
    boto_errors.CredentialRetrievalError,
    boto_errors.FlexibleChecksumError,
    boto_errors.HTTPClientError,
    boto_errors.IncompleteReadError,
)
_GONE = "Objects must outlive the executions that use them: check the bucket's lifecycle rules."
_FIXES = {
    "NoSuchKey": f"The object is missing. {_GONE}",
    "NoSuchBucket": "Create the bucket, or correct its name.",
    "AccessDenied": (
        "The function's role needs s3:PutObject and s3:GetObject there. "
        "Without s3:ListBucket, S3 reports a missing object in this way too."
    ),
}


class S3Offload(PayloadStore):
    """A serializer that puts a result of more than `threshold` bytes in S3, and a reference to it in history.

    Declared types still apply, unless `serializer` makes the text instead. `client` is a boto3 S3 client; by default
    one is made when it is first needed. `bucket` and `prefix` must stay the same while executions are running.

    A replay downloads the object again, so it must outlive the execution. A cancel deletes no object.

    ```python
    async def build_report(step: StepContext, token: CancellationToken) -> str:
        return "x" * 1_000_000

    report = await ctx.step(build_report, serializer=S3Offload("acme-workflows", prefix="reports/"))
    ```
    """

    def __init__(
        self,
        bucket: str,
        *,
        prefix: str = "durable-execution/",
        threshold: int = PAYLOAD_BYTES,
        serializer: Serializer | None = None,
        client: Any = None,
    ) -> None:
        if not isinstance(bucket, str) or not re.fullmatch(r"[\w.-]{3,255}|arn:[\w.:/-]{1,2044}", bucket, re.ASCII):
            raise ValueError(
                f"S3Offload needs a bucket's name, not {clip(repr(bucket), 100)}. Leave out s3://, and pass any path "
                "as prefix=."
            )
        if not isinstance(prefix, str) or not prefix.isprintable() or utf8_size(prefix) > _PREFIX_BYTES:
            raise ValueError(f"prefix= must be printable text of at most {_PREFIX_BYTES} bytes, such as 'orders/'.")
        if type(threshold) is not int or not 0 <= threshold <= PAYLOAD_BYTES:
            raise ValueError(f"threshold= must be a number of bytes from 0 to {PAYLOAD_BYTES:,}, not {threshold!r}.")
        if isinstance(serializer, PayloadStore):
            raise TypeError("S3Offload's serializer= makes the text to store, so it cannot be another S3Offload.")
        if client is not None and not hasattr(client, "put_object"):
            raise TypeError(f"client= got {type(client).__name__}. Pass boto3.client('s3').")
        self._inner = check_serializer(serializer)
        self._bucket = bucket
        self._prefix = prefix
        self._threshold = threshold
        self._client = client
        self._lock = threading.Lock()

    def _should_store(self, text: str) -> bool:
        return len(text) > self._threshold or utf8_size(text) > self._threshold or self._is_reference(text)

    def _is_reference(self, payload: str) -> bool:
        return payload.startswith(_MARK)

    def _store(self, text: str) -> str:
        data = text.encode("utf-8", "surrogatepass")
        digest = hashlib.sha256(data).hexdigest()
        # Named by content, so a superseded invocation cannot overwrite what history refers to with something else.
        key = self._prefix + digest
        with self._sorting_faults(key):
            self._s3().put_object(Bucket=self._bucket, Key=key, Body=data, ContentType="text/plain; charset=utf-8")
        fields = {"version": _VERSION, "bucket": self._bucket, "key": key, "bytes": len(data), "sha256": digest}
        return f'{_MARK}"v":{json.dumps(fields, separators=(",", ":"))}}}'

    def _fetch(self, reference: str) -> str:
        key, size, digest = self._read_reference(reference)
        with self._sorting_faults(key):
            reply = self._s3().get_object(Bucket=self._bucket, Key=key)
            with closing(reply["Body"]) as body:
                # What has replaced the object may not fit in memory.
                data: bytes | None = body.read() if reply.get("ContentLength", size) == size else None
        if data is None or hashlib.sha256(data).hexdigest() != digest:
            raise SerializationError(
                f"s3://{self._bucket}/{key} was altered: it does not match the size and SHA-256 in history. "
                "Let nothing else write under that prefix."
            )
        return data.decode("utf-8", "surrogatepass")

    def _read_reference(self, reference: str) -> tuple[str, int, str]:
        try:
            fields = json.loads(reference)["v"]
        except (ValueError, KeyError, RecursionError):
            fields = None
        match fields:
            case {"version": int(version)} if version > _VERSION:
                raise SerializationError(f"Its S3 reference has version {version}. Upgrade this SDK.")
            case {"version": 1, "bucket": str(bucket), "key": str(key), "bytes": int(size), "sha256": str(digest)} if (
                re.fullmatch("[0-9a-f]{64}", digest)
            ):
                if (bucket, key) == (self._bucket, self._prefix + digest):
                    return key, size, digest
                raise SerializationError(
                    f"History refers to {clip(f's3://{bucket}/{key}', 300)!r}, but this S3Offload reads only its own "
                    f"objects in s3://{self._bucket}/{self._prefix}. Keep the bucket and prefix while executions run."
                )
        raise SerializationError(f"Its S3 reference is malformed: {clip(reference, 300)!r}.")

    def _s3(self) -> Any:
        with self._lock:
            if self._client is None:
                import boto3
                from botocore.config import Config

                config = Config(connect_timeout=5, read_timeout=30, retries={"mode": "standard"})
                try:
                    self._client = boto3.Session().client("s3", config=config)  # the default session is not thread-safe
                except ValueError as error:
                    raise SerializationError(f"No S3 client can be made from the AWS settings: {error}") from error
            return self._client

    @contextmanager
    def _sorting_faults(self, key: str) -> Iterator[None]:
        """Turns a fault that another invocation would meet too into a `SerializationError`."""
        place = f"s3://{self._bucket}/{key}"
        try:
            yield
        except boto_errors.ClientError as error:
            code = error.response.get("Error", {}).get("Code", "")
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
            # S3 can also report a fault of its own in the body of a 200.
            if status in _PASSING_STATUSES or status < 300 or code in _PASSING_CODES:
                raise
            raise SerializationError(f"{place}: {str(error).rstrip('.')}. {_FIXES.get(code, '')}".strip()) from error
        except _PASSING_ERRORS:
            raise
        except boto_errors.BotoCoreError as error:
            raise SerializationError(f"{place}: {error}") from error
