"""The environment variables of a worker process."""

import os
import sys
import time
import uuid
from urllib.parse import urlsplit

from durable_execution.local.names import REGION
from durable_execution.local.serving.functions import Function


def environment(function: Function, endpoint_url: str) -> dict[str, str]:
    """The server's variables without its AWS identity, then the function's own, then those that Lambda reserves."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("AWS_") or name.startswith("AWS_ENDPOINT_URL")
    }
    if search_path := inherited.get("PYTHONPATH"):  # the worker has another working directory
        inherited["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, search_path.split(os.pathsep)))
    chosen = {
        # Calls to other services come here too and are refused, unless the developer names an endpoint for them.
        "AWS_ENDPOINT_URL": endpoint_url,
        **inherited,
        "AWS_ACCESS_KEY_ID": "local",
        "AWS_SECRET_ACCESS_KEY": "local",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "TZ": "UTC",
        **function.environment,
    }
    unproxied = ",".join(
        filter(None, [chosen.get("no_proxy", chosen.get("NO_PROXY")), urlsplit(endpoint_url).hostname])
    )
    if unproxied.startswith("*,"):  # the wildcard only counts when it stands alone
        unproxied = "*"
    return {
        **chosen,
        "no_proxy": unproxied,
        "NO_PROXY": unproxied,
        "PYTHONUTF8": "1",  # Lambda's locale is UTF-8, whatever the server's is
        "PYTHONIOENCODING": "utf-8:backslashreplace",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL_LAMBDA": endpoint_url,
        "AWS_ENDPOINT_URL_CLOUDWATCH_LOGS": endpoint_url,
        "AWS_REGION": REGION,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_EXECUTION_ENV": f"AWS_Lambda_python{sys.version_info.major}.{sys.version_info.minor}",
        "AWS_LAMBDA_FUNCTION_NAME": function.name,
        "AWS_LAMBDA_FUNCTION_VERSION": "$LATEST",
        "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": str(function.memory_mb),
        "AWS_LAMBDA_INITIALIZATION_TYPE": "on-demand",
        "AWS_LAMBDA_LOG_GROUP_NAME": f"/aws/lambda/{function.name}",
        "AWS_LAMBDA_LOG_STREAM_NAME": time.strftime("%Y/%m/%d/[$LATEST]", time.gmtime()) + uuid.uuid4().hex,
        "LAMBDA_TASK_ROOT": str(function.code_dir),
        "_HANDLER": function.handler,
    }
