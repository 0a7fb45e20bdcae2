"""JSON files as people save them: each reader gives the value, or names the mistake."""

import pytest

from durable_execution.cli.common import CliError
from durable_execution.cli.inputs import parse_file, read_answer
from durable_execution.cli.main import main
from durable_execution.client.history import HistoryError, read_history


@pytest.mark.parametrize(
    "read", [lambda path: parse_file(path, 99, "It"), lambda path: read_answer(path, 99), read_history]
)
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "it is empty"),
        ('```json\n{"a": 1}\n```', "a Markdown code fence at line 1 column 1"),
        ('{\n  // why\n  "a": 1}', "a comment at line 2 column 3"),
        ("{\u201ca\u201d: 1}", "U+201C (left double quotation mark) at line 1 column 2"),
        ('{"a":\xa01}', "U+00A0 (no-break space)"),
        ('{"a": 1', "Expecting ',' delimiter: line 1 column 8"),
    ],
)
def test_a_mistake_is_named(tmp_path, read, text, cause):
    (path := tmp_path / "given.json").write_text(text, encoding="utf-8")

    with pytest.raises((CliError, HistoryError)) as refused:
        read(str(path))

    assert cause in str(refused.value)


@pytest.mark.parametrize(("name", "text"), [("answer.json", '{"by": "Zoë"}\r\n'), ("answer.txt", "{not JSON\n")])
def test_an_answer_is_kept_as_it_is_but_for_a_byte_order_mark(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode("utf-8-sig"))

    assert read_answer(str(tmp_path / name), 99) == text


def test_a_malformed_json_answer_is_refused_before_the_service_is_called(tmp_path, capsys):
    (path := tmp_path / "answer.JSON").write_text('{"approved": true,}')

    assert main(["callback", "succeed", "Y2I=", "--answer-file", str(path)]) == 2
    assert "answer.JSON is not JSON" in capsys.readouterr().err
