import pytest

from fewcap.runs.messages.estimate import Cost, Estimate


def test_the_time_left_follows_the_clock_the_pace_and_a_dropped_captioner(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    (estimate := Estimate({"trial": Cost(120, 0), "captions": Cost(60, 540)})).begin("trial")
    assert str(estimate) == "about 12 minutes left in all"
    now[0] = 60
    assert estimate.seconds_left == pytest.approx(660)
    now[0] = 360
    estimate.begin("captions")
    assert estimate.seconds_left == pytest.approx(1200)
    estimate.has_pretrained = False
    assert str(estimate) == "about 2 minutes left in all"
