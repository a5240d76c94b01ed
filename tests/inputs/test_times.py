"""Times keep their range, and zoned and naive ones do not mix."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from densescan import DBSCAN, load

HERE = np.zeros((3, 1))
NOON = datetime(2026, 1, 1, 12)
PARIS = ZoneInfo("Europe/Paris")


@pytest.mark.parametrize("form", [list, tuple, pd.Series, lambda v: np.array(v, object)])
@pytest.mark.parametrize(
    "times",
    [
        [NOON, NOON, NOON.replace(tzinfo=UTC)],
        [NOON.replace(tzinfo=PARIS), NOON, NOON],
        [pd.Timestamp(NOON, tz="Asia/Tokyo"), pd.Timestamp(NOON), pd.Timestamp(NOON)],
        [NOON.date(), NOON.replace(tzinfo=UTC), NOON.date()],
    ],
)
def test_zoned_and_naive_times_do_not_mix_in_a_call(form, times):
    fitted = DBSCAN(time_eps="1h").fit(HERE, times=[times[0]] * 3)
    for call in (DBSCAN(time_eps="1h").fit, fitted.predict):
        with pytest.raises(ValueError, match=r"times\[\d] has a time zone and times\[\d] has none"):
            call(HERE, times=form(times))


@pytest.mark.parametrize("step", [1, -1])
def test_nor_between_a_fit_and_its_predictions(step, tmp_path):
    first, later = [[NOON] * 3, [NOON.replace(tzinfo=PARIS)] * 3][::step]
    DBSCAN(time_eps="1h").fit(HERE, times=first).save(tmp_path / "model")
    with pytest.raises(ValueError, match="Give all of them a time zone, or none"):
        load(tmp_path / "model").predict(HERE, times=later)


@pytest.mark.parametrize("times", [np.array([0, 2**64 - 1], "u8"), np.array([0, -(2**63)])])
def test_whole_times_do_not_wrap_round(times):
    with pytest.raises(ValueError, match=r"times\[1\] .* out of range"):
        DBSCAN(min_samples=2, time_eps=5).fit(np.zeros((2, 1)), times=times)
