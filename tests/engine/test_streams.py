"""A stream against a fresh fit, and against a plain model of its ids, after every step."""

import collections
import copy
import pickle
import tempfile
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from numpy.testing import assert_array_equal

from densescan import DBSCAN, StreamingDBSCAN, load
from tests.support import clouds
from tests.support.interruptions import count_lines, interrupted
from tests.support.oracle import distances, flood

SPACES = {
    "euclidean": (1.5, lambda rng, n: rng.integers(0, 22, (n, 2))),
    "geo": (150_000, lambda rng, n: np.c_[rng.uniform(78, 90, n), rng.uniform(-180, 180, n)]),
    "cosine": (0.03, lambda rng, n: rng.integers(-3, 4, (n, 3)) * (rng.random((n, 1)) < 0.95)),
}


def expected_ids(before, components, next_id):
    """`before` and `components` map core points to their old id and their new component."""
    parts = collections.defaultdict(lambda: collections.defaultdict(list))
    for point, component in components.items():
        if point in before:
            parts[before[point]][component].append(point)
    ids, events = {}, set()
    heirs = {old: min(own, key=lambda c: (-len(own[c]), own[c][0])) for old, own in parts.items()}
    for old in sorted(heirs):
        ids.setdefault(heirs[old], old)
    for component in components.values():
        if component not in ids:
            ids[component], next_id = next_id, next_id + 1
            if not any(component in own for own in parts.values()):
                events.add(("born", ids[component], ()))
    for old, own in parts.items():
        if len(own) > 1:
            events.add(("split", old, tuple(sorted(ids[c] for c in own if c != heirs[old]))))
        if absorbed := sorted(o for o in heirs if o != old and ids[heirs[o]] == old):
            events.add(("merged", old, tuple(absorbed)))
    events |= {("ended", old, ()) for old in set(before.values()) - set(parts)}
    return {point: ids[component] for point, component in components.items()}, events, next_id


class Streams(RuleBasedStateMachine):
    @initialize(
        metric=st.sampled_from(list(SPACES)),
        min_samples=st.integers(1, 5),
        window=st.sampled_from([None, 40, 200]),
        max_age=st.sampled_from([None, 12]),
        weights=st.sampled_from([[1], [1], [0, 1, 2], [0.1, 0.7, 1]]),
    )
    def start(self, metric, weights, **parameters):
        eps, self.draw = SPACES[metric]
        self.model, self.weights = StreamingDBSCAN(eps, metric=metric, **parameters), weights
        self.live, self.cores, self.next_id, self.clock, self.newest = {}, {}, 0, 0, -np.inf
        self.changed, self.n_inserted = False, 0

    def fail_in(self, call, rng):
        """Interrupts the call at random lines, which must leave no trace."""
        if rng.random() < 0.5:
            return
        lines, events = count_lines(call, copy.deepcopy(self.model)), self.model.events_
        # The copy had to build its index, so the later lines may never come.
        for line in sorted(rng.integers(0, lines, 2)):
            again = rng.integers(1, 9) if rng.random() < 0.3 else None
            backup = copy.deepcopy(self.model)
            if not interrupted(call, self.model, line, again):
                self.model = backup
            assert self.model.events_ == events
            self.agrees()

    @rule(rng=clouds.seeds, n=st.sampled_from([1, 1, 2, 5, 20, 60, 150]))
    def insert(self, rng, n):
        X, weights, model = self.draw(rng, n), rng.choice(self.weights, n), self.model
        self.clock += 1
        times = self.clock - rng.geometric(0.3, n).clip(max=4) ** 2
        # Very late rows come only amid others, where they cannot cast doubt on the clock.
        times[1:-2] -= rng.choice([0, 0, 0, 99], len(times[1:-2])) * (self.newest > -np.inf)
        arguments = X, times if model.max_age else None, weights
        self.fail_in(lambda model: model.insert(*arguments), rng)
        ids = self.model.insert(*arguments)
        assert ids[0] == self.n_inserted
        self.n_inserted += n
        self.live |= dict(zip(ids.tolist(), zip(X, weights, times, strict=True), strict=True))
        self.newest, self.changed = max(self.newest, times.max()), True
        young = [
            i
            for i, point in self.live.items()
            if self.newest - point[2] <= (model.max_age or np.inf)
        ]
        self.live = {i: self.live[i] for i in young[-(model.window or 10**9) :]}

    @rule(rng=clouds.seeds, n=st.sampled_from([1, 3, 10, 50, 500]))
    def remove(self, rng, n):
        ids = rng.permutation(list(self.live))[:n].astype(int)
        self.fail_in(lambda model: model.remove(ids), rng)
        self.model.remove(ids)
        self.live, self.changed = {i: point for i, point in self.live.items() if i not in ids}, True

    @rule(pickled=st.booleans())
    def save_and_load(self, pickled):
        with tempfile.TemporaryDirectory() as folder:
            self.model.save(f"{folder}/state")
            self.model = (
                pickle.loads(pickle.dumps(self.model)) if pickled else load(f"{folder}/state")
            )

    @invariant()
    def agrees(self):
        model, ids, core, labels = self.model, list(self.live), [], []
        if ids:
            X, weights, _ = map(np.array, zip(*self.live.values(), strict=True))
            near = distances(X, X, model.metric) <= model.eps
            core, labels = flood(near, model.min_samples, weights)
        self.cores, events, self.next_id = expected_ids(
            self.cores, {ids[at]: labels[at] for at in core}, self.next_id
        )
        assert_array_equal(model.ids_, ids)
        assert_array_equal(model.core_sample_indices_, core)
        if self.changed:
            assert set(model.events_) == events
        self.changed = False
        if ids and self.clock % 3:  # Reading the labels builds the index, which must not be needed.
            reaching = (
                [self.cores[ids[j]] for j in core if near[i, j] or i == j] for i in range(len(ids))
            )
            assert_array_equal(model.labels_, [min(found, default=-1) for found in reaching])


TestStreams = Streams.TestCase
TestStreams.settings = settings(stateful_step_count=25)


@pytest.mark.parametrize(
    ("width", "metric", "eps"),
    [(2, "euclidean", 0.021), pytest.param(48, "cosine", 0.17, marks=pytest.mark.slow)],
)
def test_a_large_window_slides_without_refits(width, metric, eps, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.random((7000, 2))
    if width > 2:
        X = rng.choice(rng.normal(size=(300, width)), 7000) + rng.normal(0, 0.5, (7000, width))
    model = StreamingDBSCAN(eps, metric=metric, window=4000).fit(X[:4000])
    refits, refit = [], type(model._stream._clusters)._refit
    monkeypatch.setattr(
        type(model._stream._clusters), "_refit", lambda *a: refits.append(1) or refit(*a)
    )
    for batch in np.split(X[4000:], 300):
        model.insert(batch)
    fresh = DBSCAN(eps, metric=metric).fit(X[3000:])
    cores = fresh.core_sample_indices_
    assert len(refits) < 60  # The 2-D points barely percolate, so some splits are dear.
    assert_array_equal(model.core_sample_indices_, cores)
    assert_array_equal(model.labels_ < 0, fresh.labels_ < 0)
    pairs = set(zip(model.labels_[cores], fresh.labels_[cores], strict=True))
    assert len(pairs) == len(set(model.labels_[cores])) == fresh.labels_.max() + 1 > 9
    assert_array_equal(model.predict(X[3000:][cores]), model.labels_[cores])


def test_a_chain_splits_only_when_its_last_link_goes():
    model = StreamingDBSCAN(1, min_samples=3)
    model.insert(np.c_[[0, 1, 2, 3, 4, 5, 6, 20, 21, 22, 3]])
    model.remove([3])
    assert (model.labels_.tolist(), model.events_) == ([0, 0, 0, 0, 0, 0, 1, 1, 1, 0], [])
    model.remove([10])
    assert (model.labels_.tolist(), model.events_) == (
        [0, 0, 0, 2, 2, 2, 1, 1, 1],
        [("split", 0, (2,))],
    )


@pytest.mark.parametrize("n_zeros", [1, 3, 40])
def test_rows_with_no_direction_take_no_weight_from_others(n_zeros):
    X = [[0, 0]] * n_zeros + [[1, 0], [1, 0]]
    model = StreamingDBSCAN(0.1, min_samples=6, metric="cosine")
    model.insert(X, sample_weight=[2] * len(X))
    model.insert([[1, 0]], sample_weight=[2])
    assert model.labels_.tolist() == [-1] * n_zeros + [0, 0, 0]


def test_bad_calls_change_nothing():
    model = StreamingDBSCAN(1, min_samples=2, max_age="1h")
    noon = np.array(["2026-01-01T12:00"] * 2, "M8[s]")
    model.insert([[0], [1]], noon)
    for call, message in [
        (lambda: model.insert([[0], [np.nan]], noon + np.timedelta64(9999, "s")), "NaN"),
        (lambda: model.insert([[0, 0]], noon[:1]), "2 features"),
        (lambda: model.insert([[0]]), "times and max_age"),
        (lambda: model.insert([[0]], [5]), "the fit's were"),
        (lambda: model.insert([[0]], noon[:1], [-1]), "negative"),
        (lambda: model.remove([0, 7]), "the id 7"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()
        assert (model.labels_.tolist(), model.events_) == ([0, 0], [("born", 0, ())])
    assert (
        model.insert([[9]], noon[:1] + np.timedelta64(3601, "s")).tolist()
        == model.ids_.tolist()
        == [2]
    )


@pytest.mark.slow
def test_memory_follows_the_window():
    model, rng, sizes = StreamingDBSCAN(0.04, window=1000), np.random.default_rng(0), []
    model.fit(rng.random((1000, 2))).insert([[0, 0]])
    tracemalloc.start()
    for _ in range(50):
        for batch in rng.random((25, 40, 2)):
            model.insert(batch)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(sizes[25:]) < 1.5 * max(sizes[:10])


def test_fit_predict_labels_every_row_and_parameters_then_stay():
    model = StreamingDBSCAN(1, min_samples=2).set_params(window=3)
    assert model.fit_predict([[0], [0], [5], [5], [9]]).tolist() == [-1, -1, 0, 0, -1]
    with pytest.raises(ValueError, match="keeps its parameters"):
        model.set_params(eps=5)


def test_names_decide_latitude_and_longitude(tmp_path):
    near = pd.DataFrame({"lon": [10, 10.015], "lat": [60, 60]})
    model = StreamingDBSCAN("1km", min_samples=2, metric="geo").fit(near)
    model.save(tmp_path / "state")
    for each in (model, load(tmp_path / "state")):
        each.insert([[10.03, 60]])
        assert each.labels_.tolist() == [0, 0, 0]
        assert each.predict(near).tolist() == [0, 0]
    assert model.fit([[60, 10], [60, 10]]).predict(near).tolist() == [0, 0]


@pytest.mark.parametrize("first_zone", ["Asia/Tokyo", None])
def test_zoned_and_naive_times_do_not_mix(first_zone, tmp_path):
    noon = pd.to_datetime(["2025-01-01 12:00"])
    same, other = noon.tz_localize(first_zone), noon.tz_localize(None if first_zone else "UTC")
    model = StreamingDBSCAN(max_age="1d")
    with pytest.raises((TypeError, ValueError), match="zone"):
        model.insert([[0], [0]], [same[0].to_pydatetime(), other[0].to_pydatetime()])
    model.insert([[0]], same)
    model.save(tmp_path / "state")
    for each in (model, load(tmp_path / "state"), pickle.loads(pickle.dumps(model))):
        with pytest.raises((TypeError, ValueError), match="zone"):
            each.insert([[0]], other)
        assert each.insert([[0]], same).tolist() == [1]
