"""Reaches an execution from outside, along its chain of successors: messages, published values, starts and cancels.

The client, `ctx.send` and the runners all use this code. Each supplies a `Port`, which makes the calls and keeps time.
"""
