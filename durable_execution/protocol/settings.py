"""The AWS settings that are simple enough to read without a botocore session."""

import os
import re
from collections.abc import Hashable
from typing import NamedTuple

_CREDENTIAL_VARIABLES = frozenset(
    {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SECURITY_TOKEN", "AWS_SESSION_TOKEN"}
)
_LEFT_TO_BOTOCORE = (
    "AWS_DATA_PATH",
    "AWS_DEFAULT_PROFILE",
    "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS",
    "AWS_PROFILE",
    "AWS_USE_DUALSTACK_ENDPOINT",
    "AWS_USE_FIPS_ENDPOINT",
)
_SHARED_FILES = {"AWS_CONFIG_FILE": "~/.aws/config", "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials"}
_DOMAINS = {
    r"(us|us-gov|eu|ap|sa|ca|me|af|il|mx)-[a-z]+-[0-9]+": "amazonaws.com",
    r"cn-[a-z]+-[0-9]+": "amazonaws.com.cn",
}
_BARE_URL = r"https?://[a-z0-9-]+(\.[a-z0-9-]+)*(:[0-9]+)?/?"


class Credentials(NamedTuple):
    access_key: str
    secret_key: str
    token: str | None


class Endpoint(NamedTuple):
    url: str
    """A scheme, a host and perhaps a port."""
    region: str
    ca_bundle: str | None


def environment_credentials() -> Credentials | None:
    """The first link of botocore's credential chain."""
    get = os.environ.get
    if (access_key := get("AWS_ACCESS_KEY_ID")) and (secret_key := get("AWS_SECRET_ACCESS_KEY")):
        return Credentials(access_key, secret_key, get("AWS_SECURITY_TOKEN") or get("AWS_SESSION_TOKEN") or None)
    return None


def plain_endpoint() -> Endpoint | None:
    """Where boto3 would send Lambda calls, or None if it takes botocore to say."""
    get = os.environ.get
    if any(name in os.environ for name in _LEFT_TO_BOTOCORE) or any(_shared_file_versions()):
        return None
    region = get("AWS_DEFAULT_REGION") or get("AWS_REGION", "")
    domain = next((domain for regions, domain in _DOMAINS.items() if re.fullmatch(regions, region)), None)
    url = get("AWS_ENDPOINT_URL_LAMBDA") or get("AWS_ENDPOINT_URL") or f"https://lambda.{region}.{domain}"
    ca_bundle = get("AWS_CA_BUNDLE", get("REQUESTS_CA_BUNDLE"))
    if domain is None or not re.fullmatch(_BARE_URL, url) or not (ca_bundle is None or os.path.isfile(ca_bundle)):
        return None
    return Endpoint(url.removesuffix("/"), region, ca_bundle)


def fingerprint() -> Hashable:
    """A value that changes whenever a setting does, the environment's credentials aside."""
    names = [name for name in os.environ if _is_setting(name)]
    return frozenset((name, os.environ.get(name)) for name in names), _shared_file_versions()


def _is_setting(name: str) -> bool:
    if name.startswith("AWS_"):
        return name not in _CREDENTIAL_VARIABLES
    return name == "REQUESTS_CA_BUNDLE" or name.lower().endswith("_proxy")


def _shared_file_versions() -> tuple[Hashable, ...]:
    return tuple(_version(os.environ.get(name, default)) for name, default in _SHARED_FILES.items())


def _version(path: str) -> Hashable:
    """None for a file that holds no settings."""
    try:
        status = os.stat(os.path.expanduser(os.path.expandvars(path)))
    except OSError:
        return None
    return (status.st_ino, status.st_mtime_ns, status.st_size) if status.st_size else None
