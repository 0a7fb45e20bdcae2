"""What people are told that a SubType is."""

from durable_execution.client.history import read_history
from durable_execution.protocol.kinds import LABELS, describe, label_of
from tests.compatibility.goldens import HERE


def test_the_labels_are_of_the_subtypes_that_releases_have_written():
    events = [event for path in HERE.glob("*/histories/*.json") for event in read_history(path)]

    assert {event["SubType"] for event in events if "SubType" in event} == LABELS.keys()


def test_another_sdks_subtype_goes_by_its_own_name():
    assert describe("HumanReview", "order") == "HumanReview 'order'"
    assert label_of("HumanReview").in_history == "human review"
