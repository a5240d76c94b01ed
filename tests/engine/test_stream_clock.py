"""Wrong timestamps harm nothing, and feeds with real gaps go on by themselves."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from densescan import StreamingDBSCAN, load
from densescan.runtime.archive import write_archive

START, MINUTE = np.datetime64("2025-06-01T12:00", "s"), np.timedelta64(1, "m")
DAY, YEAR = 24 * 60, 365 * 24 * 60


def feed(minutes, batch=1, model=None, folder=None):
    """The stream and its warnings. With a folder, it is saved and loaded after every batch."""
    model, times = model or StreamingDBSCAN(1, min_samples=3, max_age="2h"), np.array(minutes)
    with warnings.catch_warnings(record=True, action="always") as told:
        for start in range(0, len(times), batch):
            part = times[start : start + batch]
            model.insert(np.zeros((len(part), 1)), START + part * MINUTE)
            if folder:
                model.save(folder / "state")
                model = load(folder / "state")
    return model, [str(warning.message) for warning in told]


@pytest.mark.parametrize("batch", [1, 3, 100])
@pytest.mark.parametrize("wrong", [27 * YEAR, DAY, 6 * 60])
@pytest.mark.parametrize("place", [0, 1, 11, 20])
def test_a_lone_row_from_the_future_is_reported_and_left_out(place, wrong, batch):
    model, told = feed(np.insert(np.arange(20), place, wrong), batch)
    assert_array_equal(model.ids_, np.delete(np.arange(21), place))
    assert not model.labels_.any()
    assert len(told) == 1
    assert str((START + wrong * MINUTE).astype("M8[D]")) in told[0]


@pytest.mark.parametrize("batch", [1, 100])
def test_scattered_wrong_rows_do_not_confirm_each_other(batch):
    places = [4, 9, 15]
    model, _ = feed(np.insert(np.arange(20), places, [YEAR, YEAR + 1, 9 * YEAR]), batch)
    assert_array_equal(model.ids_, np.delete(np.arange(23), [4, 10, 17]))


@pytest.mark.parametrize("batch", [1, 2, 11, 100])
def test_a_feed_that_resumes_a_year_later_loses_no_row(batch, tmp_path):
    model, _ = feed([*range(10), *range(YEAR, YEAR + 3)], batch, folder=tmp_path)
    assert (model.ids_.tolist(), model.labels_.min()) == ([10, 11, 12], model.labels_.max())


@pytest.mark.parametrize("batch", [1, 4, 100])
def test_a_sparse_feed_goes_on(batch):
    days = np.cumsum(np.random.default_rng(0).integers(1, 4, 20)) * DAY
    model, told = feed(days, batch)
    assert (model.ids_.tolist(), len(told) <= 1) == ([19], True)
    model, told = feed([50 * YEAR, days[-1] + DAY], model=model)
    assert (model.ids_.tolist(), len(told)) == ([21], 1)


def test_a_shuffled_history_keeps_its_last_burst():
    minutes = np.random.default_rng(0).permutation(np.add.outer(np.arange(9) * DAY, range(9)).flat)
    model, told = feed(minutes, 100)
    assert (model.ids_.tolist(), told) == (np.flatnonzero(minutes >= 8 * DAY).tolist(), [])


@pytest.mark.parametrize("batch", [1, 100])
def test_a_backlog_of_late_rows_does_not_turn_the_clock_back(batch):
    model, told = feed(range(-YEAR, 50 - YEAR), batch, feed(range(10))[0])
    assert (model.ids_.tolist(), told) == (list(range(10)), [])


@pytest.mark.parametrize("n_wrong", [1, 3, 30])
def test_a_saved_wrong_clock_goes_back(n_wrong, tmp_path):
    content = feed([80 * YEAR] * n_wrong, 100)[0]._stream.content()
    del content["recent"], content["held"], content["longitude_first"]  # As in format 1.
    header = {"format": "densescan model", "version": 1, "method": "stream", "features": {}}
    write_archive(tmp_path / "state", header | content)
    model, told = feed(range(10), model=load(tmp_path / "state"), folder=tmp_path)
    assert_array_equal(model.ids_, n_wrong + np.arange(10))
    assert ["went back" in message for message in told] == [True]


def test_numbers_as_times_and_removing_a_held_row():
    model = StreamingDBSCAN(1, min_samples=1, max_age=60, window=2)
    model.insert([[0], [5]], [1_700_000_000, 1_700_000_001])
    with pytest.warns(UserWarning, match="held back"):
        held = model.insert([[9]], [1_700_000_002_000])
    assert (model.ids_.tolist(), model.events_) == ([0, 1], [])
    model.remove(held)
    with pytest.warns(UserWarning, match="held back"):
        model.insert([[9]], [1_700_000_003_000])
    assert model.ids_.tolist() == [0, 1]


@pytest.mark.parametrize("batch", [1, 3, 100])
@pytest.mark.parametrize("wrong", [180 * YEAR, 7974 * YEAR, -2024 * YEAR])
def test_a_lone_date_beyond_the_range_of_nanoseconds_harms_nothing(wrong, batch, tmp_path):
    model, told = feed([10, 11, wrong, 12, 13], batch, feed(range(10))[0], tmp_path)
    assert_array_equal(model.ids_, np.delete(np.arange(15), 12))
    assert ["after 2116" in message for message in told] == [True] * (wrong > 0)


def test_nor_does_the_largest_whole_number():
    model, now = StreamingDBSCAN(1, max_age=60), 1_700_000_000 * 10**9
    model.insert([[0]] * 2, [now, now + 1])
    with pytest.warns(UserWarning, match="left out"):
        model.insert([[0]] * 3, [now + 2, 2**63 - 1, now + 3])
    assert model.ids_.tolist() == [0, 1, 2, 4]


@pytest.mark.parametrize("far", [180 * YEAR, -300 * YEAR])
def test_a_feed_that_moves_out_of_range_is_refused(far):
    model, _ = feed([0])
    with pytest.raises(ValueError, match="out of range"):
        feed([far, far + DAY], 2, model)
    assert feed([1], model=model)[0].ids_.tolist() == [0, 1]
