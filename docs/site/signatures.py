"""A Griffe extension that keeps private names out of the API reference's signatures."""

import re

import griffe

PRIVATE = re.compile(r"\b_[A-Za-z]")


class PublicSignatures(griffe.Extension):
    def on_class(self, *, cls, **_):
        """A private base gives way to its own bases, and leaves its members to the class."""
        for base in cls.resolved_bases:
            if PRIVATE.match(base.name):
                inherited = {name: griffe.Alias(name, member, parent=cls) for name, member in base.members.items()}
                cls.members = inherited | cls.members
                cls.bases = [each for each in cls.bases if str(each) != base.name] + base.bases

    def on_function(self, *, func, **_):
        func.overloads = None  # they are for type checkers, and the implementation spells the options out
        for parameter in func.parameters:
            if PRIVATE.match(default := str(parameter.default)):
                constant = func.module.members.get(default)
                parameter.default = constant.value if isinstance(constant, griffe.Attribute) else "..."
