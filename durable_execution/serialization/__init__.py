"""Turns values and errors into the text that history holds, and back."""

from durable_execution.serialization.codecs import Codec, Serializer, external_codec, stored_codec
from durable_execution.serialization.error_object import decode_error, encode_error
from durable_execution.serialization.signatures import UNDECLARED, declared_type, result_type_of

__all__ = [
    "UNDECLARED",
    "Codec",
    "Serializer",
    "declared_type",
    "decode_error",
    "encode_error",
    "external_codec",
    "result_type_of",
    "stored_codec",
]
