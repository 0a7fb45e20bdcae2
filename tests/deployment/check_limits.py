"""Applies SAM's transform to a built template, and holds the outcome to CloudFormation's quotas.

`make package` runs it with the Python that has the SAM CLI.
"""

import json
import sys
from pathlib import Path

from samcli.yamlhelper import yaml_parse
from samtranslator.parser.parser import Parser
from samtranslator.translator.translator import Translator

MAX_RESOURCES = 500
MAX_BYTES = 1_000_000
UPLOADED = f"s3://{'b' * 63}/{'k' * 96}"


def main(path):
    template = yaml_parse(Path(path).read_text(encoding="utf-8"))
    for resource in template["Resources"].values():
        properties = resource["Properties"]
        properties.update({key: UPLOADED for key in ("CodeUri", "ContentUri") if key in properties})
    template["Globals"]["Function"].pop("CodeUri", None)

    stack = Translator({}, Parser()).translate(template, {})

    resources, size = stack["Resources"], len(json.dumps(stack, indent=2))
    print(f"The stack has {len(resources)} of {MAX_RESOURCES} resources, in {size:,} of {MAX_BYTES:,} bytes.")
    assert len(resources) <= MAX_RESOURCES
    assert size <= MAX_BYTES
    # CloudFormation refuses keys that it does not know.
    assert [name for name, resource in resources.items() if "TestingMetadata" in resource] == []


if __name__ == "__main__":
    main(sys.argv[1])
