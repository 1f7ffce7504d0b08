import logging
from itertools import pairwise

import pytest

from fewcap.runs.messages.estimate import Cost, Estimate
from fewcap.runtime.progress import progress, whole_job


def test_the_time_left_follows_the_clock_the_pace_and_a_dropped_captioner(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    (estimate := Estimate({"trial": Cost(120, 0), "captions": Cost(60, 540)})).begin("trial")
    assert estimate.text() == "about 12 minutes left in all"
    now[0] = 60
    assert estimate.seconds_left() == pytest.approx(660)
    now[0] = 360
    estimate.begin("captions")
    assert estimate.seconds_left() == pytest.approx(1200)
    estimate.has_pretrained = False
    assert estimate.text() == "about 2 minutes left in all"


@pytest.mark.parametrize("first_part", [20, 120, 600])
def test_the_time_left_does_not_jump_when_a_part_passes_its_forecast(monkeypatch, first_part):
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    (estimate := Estimate({"trial": Cost(120, 0), "pool": Cost(0, 600), "captions": Cost(0, 1800)})).begin("trial")
    now[0] = first_part
    estimate.begin("pool")
    left = []
    for _ in range(3000):
        now[0] += 1
        left.append(estimate.seconds_left())
    assert max(abs(after - before) for before, after in pairwise(left)) < 5


def test_the_whole_run_has_no_less_time_left_than_its_present_step(monkeypatch, caplog):
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    (estimate := Estimate({"captions": Cost(60, 0)})).begin("captions")
    token = whole_job.set(estimate.text)
    with caplog.at_level(logging.INFO, "fewcap"), progress("Captioning", 600) as advance:
        now[0] = 120
        advance(60)
    whole_job.reset(token)
    assert caplog.messages == ["Captioning: 60 of 600, 0:18:00 left (about 18 minutes left in all)"]
