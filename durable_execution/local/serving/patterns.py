"""CloudWatch Logs filter patterns: terms, or a condition on a line of JSON."""

import json
import operator
import re
from collections.abc import Callable
from typing import Any

from durable_execution.protocol.transport import ServiceError

Test = Callable[[Any], bool]

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_TERM = re.compile(rf'\s*([?-]?)({_QUOTED}|[^\s"]+)')
_TOKEN = re.compile(rf'\s*({_QUOTED}|\|\||&&|[!<>]=|[=<>()]|[^\s"|&!=<>()]+)')
_SELECTOR = re.compile(r"\$(?:\.[\w@-]+|\[[0-9]+\])+")
_NUMBER = re.compile(r"[+-]?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")
_COMPARISONS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_CONSTANTS = {"NULL": None, "TRUE": True, "FALSE": False}
_MISSING = object()


def bad_parameter(message: str) -> ServiceError:
    return ServiceError(400, "InvalidParameterException", message)


def compile_pattern(pattern: str) -> Callable[[str], bool]:
    pattern = pattern.strip()
    if pattern.startswith(("[", "%")):
        raise _invalid("space-delimited patterns and regular expressions are not supported here")
    if not pattern.startswith("{"):
        return _terms(pattern)
    if not pattern.endswith("}"):
        raise _invalid("it lacks its closing }")
    tokens = [match[1] for match in _scan(_TOKEN, pattern[1:-1].rstrip())][::-1]
    try:
        test = _any_of(tokens)
    except IndexError:
        raise _invalid("it ends too early") from None
    except RecursionError:
        raise _invalid("it is nested too deeply") from None
    if tokens:
        raise _invalid(f"{tokens[-1]} is out of place")
    return lambda line: (document := _document(line)) is not None and test(document)


def _terms(pattern: str) -> Callable[[str], bool]:
    terms: dict[str, list[str]] = {"": [], "-": [], "?": []}
    for match in _scan(_TERM, pattern):
        terms[match[1]].append(_unquote(match[2]))
    required, excluded, optional = terms.values()
    if optional and not required and not excluded:  # beside other terms, CloudWatch ignores these
        return lambda line: any(term in line for term in optional)
    return lambda line: all(term in line for term in required) and not any(term in line for term in excluded)


def _any_of(tokens: list[str]) -> Test:
    tests = [_all_of(tokens)]
    while _take(tokens, "||"):
        tests.append(_all_of(tokens))
    return lambda document: any(test(document) for test in tests)


def _all_of(tokens: list[str]) -> Test:
    tests = [_condition(tokens)]
    while _take(tokens, "&&"):
        tests.append(_condition(tokens))
    return lambda document: all(test(document) for test in tests)


def _condition(tokens: list[str]) -> Test:
    if _take(tokens, "("):
        inner = _any_of(tokens)
        if not _take(tokens, ")"):
            raise _invalid("a ( is not closed")
        return inner
    selector = tokens.pop()
    if not _SELECTOR.fullmatch(selector):
        raise _invalid(f"{selector} is not a selector such as $.level")
    path = [key or int(index) for key, index in re.findall(r"\.([\w@-]+)|\[([0-9]+)\]", selector)]
    test = _comparison(tokens.pop(), tokens.pop())
    return lambda document: test(_select(document, path))


def _comparison(verb: str, operand: str) -> Test:
    if verb == "IS" and operand in _CONSTANTS:
        return lambda value: value is _CONSTANTS[operand]
    if (verb, operand) == ("NOT", "EXISTS"):
        return lambda value: value is _MISSING
    if verb in _COMPARISONS and _NUMBER.fullmatch(operand):
        number = json.loads(operand) if re.fullmatch(r"-?[1-9][0-9]*", operand) else float(operand)
        return lambda value: type(value) in (int, float) and _COMPARISONS[verb](value, number)
    if verb in ("=", "!=") and not operand.startswith(("%", "(", ")", "|", "&", "=")):
        pieces = _unquote(operand).split("*")
        return lambda value: isinstance(value, str) and _fits(value, pieces) == (verb == "=")
    raise _invalid(f"{verb} {operand} is not a comparison that is supported here")


def _fits(text: str, pieces: list[str]) -> bool:
    """Whether `text` is these pieces with anything between them."""
    if len(pieces) == 1:
        return text == pieces[0]
    first, *middle, last = pieces
    if not text.startswith(first):
        return False
    position = len(first)
    for piece in middle:
        if (found := text.find(piece, position)) < 0:
            return False
        position = found + len(piece)
    return text.endswith(last, position)


def _select(value: Any, path: list[str | int]) -> Any:
    for step in path:
        if not isinstance(value, dict | list):
            return _MISSING
        try:
            value = value[step]  # type: ignore[index]
        except (LookupError, TypeError):
            return _MISSING
    return value


def _document(line: str) -> Any:
    """The JSON object in a line, which may follow a prefix such as that of Lambda's log format."""
    try:
        return json.loads(line[line.index("{") :])
    except (ValueError, RecursionError):
        return None


def _scan(token: re.Pattern[str], text: str) -> list[re.Match[str]]:
    matches, position = [], 0
    while position < len(text):
        if (match := token.match(text, position)) is None:
            raise _invalid(f"cannot read {text[position:].strip()}")
        matches.append(match)
        position = match.end()
    return matches


def _take(tokens: list[str], expected: str) -> bool:
    return tokens[-1:] == [expected] and bool(tokens.pop())


def _unquote(text: str) -> str:
    return re.sub(r'\\(["\\])', r"\1", text[1:-1]) if text.startswith('"') else text


def _invalid(reason: str) -> ServiceError:
    return bad_parameter(f"Invalid filter pattern: {reason}.")
