"""Where the template's functions are: on `serve`, or in a deployed stack."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from durable_execution.testing import CloudRunner

TEMPLATE = Path(__file__).parents[2] / "template.yaml"


@dataclass
class Stack:
    lambda_client: Any
    logs_client: Any
    names: Mapping[str, str]
    """Each function's name, by its logical id."""

    def runner(self, function):
        """`function` is a logical id, with or without `:alias`."""
        logical_id, colon, alias = function.partition(":")
        if logical_id not in self.names:
            raise LookupError(f"The stack has no function {logical_id}. Deploy this checkout's template.yaml.")
        name = self.names[logical_id] + colon + alias
        return CloudRunner(name, client=self.lambda_client, logs_client=self.logs_client)


def deployed_names(cloudformation, stack_name):
    # DescribeStackResources would stop at 100 resources.
    pages = cloudformation.get_paginator("list_stack_resources").paginate(StackName=stack_name)
    functions = pages.search("StackResourceSummaries[?ResourceType == 'AWS::Lambda::Function' && PhysicalResourceId]")
    return {function["LogicalResourceId"]: function["PhysicalResourceId"] for function in functions}
