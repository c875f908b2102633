import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sketches import episode

from poise.control import clocks
from poise.control.clocks import RealClock, Spread, split_at_gaps
from poise.task import Ending


class Time:
    """Time that passes only when told, and oversleeps by `extra`."""

    def __init__(self, extra=0.0):
        self.now, self.extra = 100.0, extra

    def perf_counter(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds + self.extra


def wakes(work, extra=0.0, deciding=False):
    """Return when each step of a clock with interval 1 begins, if the steps take this long."""
    time = Time(extra)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clocks, "time", time)
        clock = RealClock(1.0)
        times = [clock.start()]
        for seconds in work:
            time.now += seconds * deciding
            clock.sending()
            time.now += seconds * (not deciding)
            clock.wait()
            times.append(clock.now())
    return np.array(times), clock


def test_work_and_oversleeping_do_not_add_up():
    times, clock = wakes([0.6] * 1000, extra=0.01)
    assert times[-1] == pytest.approx(1000.01)
    assert clock.lateness.quantile(0.99) == pytest.approx(0.01, rel=0.05)


def test_a_stall_is_followed_by_whole_intervals():
    times, clock = wakes([0.1, 3.5, 0.1, 0.1])
    assert np.diff(times) == pytest.approx([1, 4.5, 1, 1])
    assert clock.lateness.worst == pytest.approx(3.5)


def test_a_command_that_goes_out_late_gets_a_whole_interval_and_leaves_a_gap():
    assert np.diff(wakes([0.1, 0.9, 0.1, 0.1], deciding=True)[0]) == pytest.approx([1, 1.9, 1, 1])


def test_a_link_that_is_steadily_slow_keeps_its_interval():
    assert np.diff(wakes([0.7] * 9, deciding=True)[0])[1:] == pytest.approx(1)


def test_a_plant_that_paces_itself_leaves_no_gaps():
    assert np.diff(wakes([1.02] * 200)[0]).max() == pytest.approx(1.02)


@given(st.lists(st.floats(0, 5), max_size=30), st.floats(0, 2))
def test_steps_never_come_in_a_burst(work, extra):
    assert np.all(np.diff(wakes(work, extra)[0]) >= 0.75 - 1e-9)


@given(st.lists(st.floats(1e-5, 10), min_size=1, max_size=200), st.floats(0.01, 1))
def test_quantiles_are_right_to_five_per_cent(durations, share):
    spread = Spread()
    for seconds in durations:
        spread.add(seconds)
    exact = np.quantile(durations, share, method="inverted_cdf")
    assert exact <= spread.quantile(share) <= exact * 1.0501


def test_no_step_spans_a_gap_and_only_the_last_stretch_keeps_the_ending():
    whole = episode([0, 1, 2, 3, 4, 5, 6], [10, 11, 12, 13, 14, 15], ending=Ending.FAILURE)
    whole.time[:] = [0, 0.5, 1.1, 3, 5, 5.5, 6]
    first, last = split_at_gaps(whole, 0.5)
    assert (first.commands[:, 0].tolist(), first.ending) == ([10, 11], Ending.GAP)
    assert (last.readings[:, 0].tolist(), last.ending) == ([4, 5, 6], Ending.FAILURE)
    assert (first.from_rest, last.from_rest) == (True, False)
