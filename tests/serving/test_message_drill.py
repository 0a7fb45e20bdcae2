"""A small share of the message drill, and proof that it notices each kind of fault."""

import pytest

from tests.serving.message_drill import faults_in, main

SENT = [["a1", "a2?"], ["b1"]]


def test_messages_survive_hand_overs_and_a_kill(capsys):
    code = main(["--senders", "2", "--messages", "24", "--hand-overs", "2", "--kills", "1", "--seed", "0"])

    assert "received 24, through 2 hand-overs and 1 kills" in capsys.readouterr().out
    assert code == 0


@pytest.mark.parametrize(
    ("received", "reply", "found"),
    [
        (["a1", "b1", "a2?"], 2, {}),
        (["a1", "a2?"], 1, {"lost": 1}),
        (["a1", "a2?", "b1", "b1"], 1, {"repeated": 1}),
        (["a1", "a2?", "b1", "c1"], 1, {"never sent": 1}),
        (["a2?", "a1", "b1"], 0, {"out of order": 1}),
        (["a1", "b1", "a2?"], 1, {"wrong replies": 1}),
    ],
)
def test_each_fault_is_counted(received, reply, found):
    assert {kind: count for kind, count in faults_in(received, SENT, {"a2?": reply}).items() if count} == found
