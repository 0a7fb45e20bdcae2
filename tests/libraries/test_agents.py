"""Real agent libraries start tasks, threads and timers of their own, and none of that makes a paid call run twice."""

import gc
import warnings

import pytest

from .agents import STORIES, problem_with
from .model import serving


@pytest.fixture
def model():
    with serving() as model, warnings.catch_warnings():
        warnings.simplefilter("ignore", ResourceWarning)  # leaving clients unclosed is the point
        yield model
        gc.collect()


@pytest.mark.parametrize("story", STORIES)
async def test_each_call_is_made_once(story, model):
    assert [await problem_with(story, model, seed) for seed in range(6)] == [None] * 6
