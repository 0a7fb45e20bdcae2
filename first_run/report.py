"""The findings, as a table or as JSON."""

import json
import textwrap
from collections import Counter
from collections.abc import Mapping
from itertools import zip_longest

from .checks import CHECKS
from .findings import Finding, Verdict

_COLUMNS = {"Assumption": 40, "Verdict": 20, "Seen": 44, "Needed by": 36}


def as_table(findings: Mapping[str, Finding], target: str) -> str:
    lines = [*_row(*_COLUMNS), *_row(*("-" * width for width in _COLUMNS.values()))]
    for name, finding in findings.items():
        check = CHECKS[name]
        lines += [*_row(f"{name}: {check.assumption}", finding.verdict, finding.seen, check.needed_by), ""]
    counts = Counter(finding.verdict for finding in findings.values())
    return "\n".join([*lines, f"On {target}: " + ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict)])


def as_json(findings: Mapping[str, Finding], target: str) -> str:
    checks = [
        {
            "name": name,
            "assumption": CHECKS[name].assumption,
            "verdict": finding.verdict,
            "seen": finding.seen,
            "needed_by": CHECKS[name].needed_by,
        }
        for name, finding in findings.items()
    ]
    return json.dumps({"target": target, "all_held": all_held(findings), "checks": checks}, indent=2)


def all_held(findings: Mapping[str, Finding]) -> bool:
    return all(finding.verdict is Verdict.HELD for finding in findings.values())


def _row(*cells: str) -> list[str]:
    widths = _COLUMNS.values()
    wrapped = [textwrap.wrap(cell, width) for cell, width in zip(cells, widths, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in zip_longest(*wrapped, fillvalue="")]
