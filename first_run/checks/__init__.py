"""Every check by its name, in the order of the report."""

from . import calls, interruptions, operations, sizes, subtypes, times

CHECKS = {
    check.name: check
    for topic in (subtypes, operations, sizes, times, calls, interruptions)
    for check in topic.checks.all
}
