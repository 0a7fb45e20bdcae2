"""template.yaml and the handlers agree. `make package` checks what needs the SAM CLI."""

import importlib
import pkgutil

from durable_execution.handler import DURABLE_MARK
from durable_execution.local.serving.template import load_template
from durable_execution.local.serving.template.document import read_document
from integration_functions import workflows
from tests.integration.stacks import TEMPLATE


def handlers_in_the_package():
    for topic in pkgutil.walk_packages(workflows.__path__, f"{workflows.__name__}."):
        for name, value in vars(importlib.import_module(topic.name)).items():
            if hasattr(value, DURABLE_MARK):
                yield f"{topic.name.removeprefix('integration_functions.')}.{name}"


def test_the_template_has_every_handler_and_no_other():
    left_out = []
    functions = load_template(TEMPLATE, on_skip=lambda *why: left_out.append(why)).values()

    assert left_out == []
    assert {function.handler for function in functions} == set(handlers_in_the_package())


def test_only_functions_that_name_a_target_may_invoke():
    resources = read_document(TEMPLATE)["Resources"]
    [policy] = resources["InvokerRole"]["Properties"]["Policies"]
    [statement] = policy["PolicyDocument"]["Statement"]
    functions = {name: each["Properties"] for name, each in resources.items() if each["Type"].endswith("::Function")}
    targets = {
        name: list(each["Environment"]["Variables"].values())
        for name, each in functions.items()
        if "Environment" in each and each["Handler"].startswith("workflows.invokes.")
    }

    assert {name for name, each in functions.items() if "InvokerRole" in str(each["Role"])} == set(targets)
    assert {target["Ref"] for named in targets.values() for target in named} == {
        each["Ref"] for each in statement["Resource"]
    }
