"""The code that the templates beside this folder name."""


def checkout(event, context):
    return event


pay = checkout
