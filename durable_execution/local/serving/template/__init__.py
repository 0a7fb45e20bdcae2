"""Reads the functions of a SAM, CloudFormation or CDK template."""

from durable_execution.local.serving.template.reader import load_template

__all__ = ["load_template"]
