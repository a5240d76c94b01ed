"""A pickle keeps everything, and does not depend on where densescan's classes live."""

import io
import pickle
import typing
from datetime import timedelta

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal

from densescan import DBSCAN, HDBSCAN, OPTICS, StreamingDBSCAN, load
from densescan.stories import StoryTracker

X = np.array([[0.0], [0.5], [1], [10], [10.5], [11], [30]])
LABELS = [0, 0, 0, 1, 1, 1, -1]
TIMES = np.arange(7).astype("M8[m]")


def gap(a, b):
    return abs(a - b).sum()


class PublicOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert not module.startswith("densescan."), f"{module}.{name}"
        return super().find_class(module, name)


def again(model):
    return PublicOnly(io.BytesIO(pickle.dumps(model))).load()


@pytest.mark.parametrize("kind", [DBSCAN, HDBSCAN, OPTICS, StreamingDBSCAN])
def test_before_the_fit(kind):
    copy = again(kind(min_samples=3))
    assert (type(copy), copy.get_params()) == (kind, kind(min_samples=3).get_params())
    assert_array_equal(copy.fit_predict(X), kind(min_samples=3).fit_predict(X))


@pytest.mark.parametrize("metric", ["euclidean", gap])
def test_dbscan_keeps_every_row_its_metric_and_its_device(metric):
    model = DBSCAN(1, min_samples=3, metric=metric).fit(X, sample_weight=[1, 1, 1, 1, 1, 1, 2])
    model.predict(X)  # Its index is not to be pickled.
    copy = again(model.set_params(device="cuda:3"))
    assert (copy.metric, copy.device) == (metric, "cuda:3")
    assert_array_equal(copy.set_params(device="cpu").predict(X), LABELS)
    assert_array_equal(copy.assign_noise(), [0, 0, 0, 1, 1, 1, 1])
    assert_equal(copy.summary(), model.summary())


def test_a_model_that_was_loaded_without_its_rows(tmp_path):
    DBSCAN(1, min_samples=3).fit(X).save(tmp_path / "model")
    copy = again(load(tmp_path / "model"))
    assert (copy.predict(X).tolist(), copy.summary()["size"].tolist()) == (LABELS, [3, 3])


@pytest.mark.parametrize("metric", ["euclidean", gap])
def test_hdbscan_and_optics(metric):
    model = HDBSCAN(3, metric=metric, store_centers="both").fit([*X, [np.nan]])
    assert_equal(vars(again(model)) | {"_model": 0}, vars(model) | {"_model": 0})
    assert_array_equal(again(model).predict([[0.2], [10.2], [np.inf]]), [0, 1, -2])
    model = OPTICS(min_samples=3, metric=metric).fit(X)
    assert_equal(vars(again(model)), vars(model))


def test_a_stream_goes_on_with_its_events():
    stream = StreamingDBSCAN(1, min_samples=3, max_age=timedelta(minutes=6)).fit(X, times=TIMES)
    copy = again(stream)
    assert [event.kind for event in copy.events_] == ["born", "born"]
    for each in (stream, copy):
        each.insert([[30]], TIMES[-1:] + 1)
    assert (copy.labels_.tolist(), copy.events_) == (stream.labels_.tolist(), stream.events_)
    assert copy.labels_.tolist() == [-1, -1, 1, 1, 1, -1, -1]


def test_a_tracker_goes_on():
    tracker = StoryTracker(9)
    tracker.add(
        ["Dam bursts", "Town flooded", "Chess final"], [0, 1, 2], embeddings=np.eye(2)[[0, 0, 1]]
    )
    copy = again(tracker)
    assert (copy.stories, copy.events) == (tracker.stories, tracker.events)
    assert_array_equal(copy.add(["A draw at the board"], [3], embeddings=[[0, 1]]), [1])


class Subclass(DBSCAN):
    def __init__(self, eps, min_samples, note):
        super().__init__(eps, min_samples=min_samples)
        self.note = note


def test_a_subclass_stays_one():
    copy = again(Subclass(1, min_samples=3, note="mine").fit(X))
    assert (type(copy), copy.note, copy.predict(X).tolist()) == (Subclass, "mine", LABELS)


@pytest.mark.parametrize(("kind", "first"), [(DBSCAN, 1), (HDBSCAN, 3), (StreamingDBSCAN, 1)])
def test_other_libraries_keep_a_fitted_estimator_whole(kind, first):
    models, rows = (
        [kind(first, min_samples=3).fit(X + shift) for shift in (0, 100)],
        da.from_array(X),
    )
    lazy = [rows.map_blocks(model.predict, drop_axis=1, dtype=int) for model in models]
    *labels, passed = dask.compute(*lazy, models[0], scheduler="sync")
    assert [each[1] for each in labels] == [0, -1]
    assert passed.predict(X)[1] == 0
    assert pd.DataFrame(models).shape == (2, 1)
    assert typing.get_type_hints(kind.__init__)["n_jobs"] == int | None


def test_a_pickle_from_a_later_format_is_refused():
    state = DBSCAN().fit(X).__getstate__()
    state["_saved"]["version"] = 99
    with pytest.raises(ValueError, match="Upgrade densescan"):
        DBSCAN().__setstate__(state)
