"""The operations that run a body and store its outcome, behind one signature: `(ctx, produce, **options)`."""

import pytest


def async_step(ctx, produce, **options):
    async def body(step, token):
        return produce()

    return ctx.step(body, name="subject", retry=options.pop("retry", _give_up), **options)


def blocking_step(ctx, produce, **options):
    return ctx.step(lambda step, token: produce(), name="subject", retry=options.pop("retry", _give_up), **options)


def child_context(ctx, produce, **options):
    async def body(child, token):
        return produce()

    return ctx.run_in_child_context(body, name="subject", **options)


def condition(ctx, produce, **options):
    async def check(state, step, token):
        return produce()

    return ctx.wait_for_condition(check, name="subject", until=lambda state: True, **options)


def _give_up(error, attempt):
    return None


each_kind = pytest.mark.parametrize("operation", [async_step, blocking_step, child_context, condition])
each_depth = pytest.mark.parametrize("depth", [0, 2])


def raising(error):
    def produce(*_):
        raise error

    return produce


class Shouting:
    def serialize(self, value):
        return value.upper()

    def deserialize(self, text):
        return text


class Blank:
    def serialize(self, value):
        return ""

    def deserialize(self, text):
        return f"read {text!r}"


class Declined(Exception):
    def __init__(self, code, *, amount=None):
        super().__init__(f"declined with {code}")
        self.code = code
        self.amount = amount
