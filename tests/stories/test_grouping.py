import json

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score

import densescan
from densescan.cli.main import main
from densescan.runtime.archive import read_archive, write_archive
from densescan.stories import StoryTracker, copies, embed, find_stories, grouping, scale
from tests.stories.test_stories import HEADLINES, WIRE, at_angles, tracked


def unit(X):
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def news(n_stories, size, seed=0):
    """Shuffled articles, at a cosine distance of about 0.4 within a story."""
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.arange(n_stories).repeat(size))
    X = rng.normal(size=(n_stories, 256))[truth] + 0.8 * rng.normal(size=(len(truth), 256))
    return [rng.bytes(12).hex() for _ in truth], unit(X), truth


def same_groups(a, b):
    a, b = (np.where(labels < 0, -1 - np.arange(len(labels)), labels) for labels in (a, b))
    return adjusted_rand_score(a, b) == 1


def test_neither_size_nor_company_nor_a_shifted_baseline_changes_the_stories():
    texts, X, truth = news(30, 7)
    for n in (50, 199, 200):
        assert same_groups(find_stories(texts[:n], embeddings=X[:n]).labels, truth[:n])
    others, lone, _ = news(600, 1, seed=1)
    mixed = find_stories(texts + others, embeddings=np.vstack([X, lone]))
    assert same_groups(mixed.labels, np.append(truth, [-1] * 600))
    shifted = find_stories(texts, embeddings=np.column_stack([X, np.full(len(X), 3**0.5)]))
    assert same_groups(shifted.labels, truth)
    assert shifted.threshold == pytest.approx(mixed.threshold / 4, rel=0.02)


def test_ten_unrelated_texts_with_a_shifted_baseline_stay_apart():
    texts, X, _ = news(10, 1)
    assert find_stories(texts, embeddings=np.column_stack([X, np.full(10, 3)])).stories == []


def test_a_model_has_one_threshold_whatever_the_texts(monkeypatch):
    def embed_texts(texts, model):  # Unrelated texts are at 0.3, and those on Iceland at 0.1.
        shared = [[7**0.5, 2**0.5 * ("Iceland" in text)] for text in texts]
        own = np.diag([1 if "Iceland" in text else 3**0.5 for text in texts])
        return unit(np.hstack([shared, own, np.zeros((len(texts), 254 - len(texts)))])).astype("f4")

    for module in (embed, scale):
        monkeypatch.setattr(module, "embed_texts", embed_texts)
    for n in (3, 6):
        found = find_stories(HEADLINES[:n], model="narrow")
        assert found.labels.tolist() == [0, 0, 0, -1, -1, -1][:n]
        assert found.threshold == pytest.approx(0.2)


def test_a_story_with_most_of_the_articles_stays_whole():
    (texts, X, _), (others, lone, _) = news(1, 90), news(10, 1, seed=1)
    found = find_stories(texts + others, embeddings=np.vstack([X, lone]))
    assert found.labels.tolist() == [0] * 90 + [-1] * 10


@pytest.mark.parametrize("seed", range(10))
def test_threshold_cuts_average_linkage(seed):
    texts, X, _ = news(11, 1, seed)
    threshold = np.random.default_rng(seed).uniform(0.9, 1.02)
    found = find_stories(texts, embeddings=X, threshold=threshold)
    assert found.threshold == threshold
    assert same_groups(
        found.labels, fcluster(linkage(X, "average", "cosine"), threshold, "distance")
    )


def test_eps_chains_and_threshold_does_not():
    texts, X = HEADLINES[:4], at_angles(0, 20, 42, 62)
    chained = find_stories(texts, embeddings=X, eps=0.1)
    assert (chained.labels.tolist(), chained.threshold) == ([0, 0, 0, 0], None)
    assert find_stories(texts, embeddings=X, threshold=0.1).labels.tolist() == [0, 0, 1, 1]
    assert StoryTracker(9, eps=0.1).add(texts, [0] * 4, embeddings=X).tolist() == [0, 0, 0, 0]
    assert StoryTracker(9, threshold=0.1).add(texts, [0] * 4, embeddings=X).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"eps": 0.3, "threshold": 0.5}, "not both"), ({"threshold": 0}, "threshold must be")],
)
def test_bad_distances_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        find_stories(HEADLINES, **options)
    with pytest.raises(ValueError, match=message):
        StoryTracker(9, **options)


@pytest.mark.parametrize("options", [{}, {"eps": 0.01}])
def test_headlines_from_one_template_are_not_copies(options):
    names = ("Apple", "Nokia", "Tesla", "Shell", "Apple")
    texts = [f"{name} Announces Third Quarter 2025 Financial Results" for name in names]
    assert find_stories(texts, embeddings=np.eye(5), **options).stories == []
    assert StoryTracker(9, **options).add(texts, [0] * 5, embeddings=np.eye(5)).max() == -1


def test_a_text_is_compared_with_a_bounded_number_of_others(monkeypatch):
    calls, shingles = [], copies._shingles
    monkeypatch.setattr(copies, "_shingles", lambda text: calls.append(text) or shingles(text))
    texts = [f"{text} Announces Third Quarter 2025 Financial Results" for text in news(600, 1)[0]]
    assert find_stories(texts, embeddings=np.ones((600, 2))).stories[0].distinct_texts == 600
    assert len(calls) < 600 * 50


def test_copies_do_not_hide_a_neighbour(monkeypatch):
    monkeypatch.setattr(grouping, "_NEIGHBOURS", 2)
    texts, X = [WIRE] * 2 + HEADLINES[:1] * 2, at_angles(0, 0, 45, 45)
    days = np.datetime64("2025-01-01") + np.arange(4)
    found = find_stories(texts, embeddings=X, times=days, within="3d", threshold=0.5)
    assert [story[:3] for story in found.stories] == [(0, 4, 2)]


def test_the_command_takes_and_reports_the_threshold(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"title": HEADLINES[:4]}).to_csv("in.csv")
    np.save("e.npy", at_angles(0, 20, 42, 62))
    line = "stories in.csv --text title --embeddings e.npy --threshold 0.1 --json"
    assert main(line.split()) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["threshold"], facts["stories"]) == (0.1, 2)


def test_the_tracker_groups_its_window_as_find_stories_does():
    texts, X, _ = news(20, 8)
    tracker = StoryTracker(99)
    for end in range(20, 161, 20):
        batch, live = slice(end - 20, end), slice(max(end - 100, 0), end)
        labels = tracker.add(texts[batch], range(end - 20, end), embeddings=X[batch])
        found = find_stories(texts[live], embeddings=X[live])
        assert same_groups(tracker.labels, found.labels)
        assert tracker.threshold == found.threshold
        assert labels.tolist() == tracker.labels[-20:].tolist()


def test_a_merge_keeps_the_oldest_id_and_a_split_takes_a_new_one():
    tracker, texts = StoryTracker(10, threshold=0.2), news(9, 1)[0]
    tracker.add(texts[:4], [5] * 4, embeddings=at_angles(0, 1, 40, 41))
    assert tracker.events == [("born", 0, ()), ("born", 1, ())]
    tracker.add(texts[4:8], [0] * 4, embeddings=at_angles(19, 20, 21, 22))
    assert tracker.events == [("merged", 0, (1,))]
    tracker.add(texts[8:], [12], embeddings=at_angles(180))
    assert tracker.events == [("split", 0, (2,))]
    assert tracker.labels.tolist() == [0, 0, 2, 2, -1]
    tracker.add([], [])
    assert tracker.events == []


@pytest.mark.parametrize("options", [{}, {"threshold": 0.6}, {"eps": 0.5}])
def test_a_saved_tracker_goes_on_as_if_it_had_not_stopped(options, tmp_path):
    texts, X, _ = news(6, 10)
    texts[25], X[25] = f"{texts[15]}!", X[15]
    times = pd.date_range("2025-01-01", periods=60, freq="h", tz="Asia/Tokyo")
    unbroken, resumed = (StoryTracker("30h", **options) for _ in range(2))
    for batch in np.arange(60).reshape(6, 10):
        resumed.save(tmp_path / "tracker")
        resumed = densescan.load(tmp_path / "tracker")
        assert tracked(resumed) == tracked(unbroken)
        for tracker in (unbroken, resumed):
            tracker.add([texts[row] for row in batch], times[batch], embeddings=X[batch])
        assert (tracked(resumed), resumed.threshold) == (tracked(unbroken), unbroken.threshold)
    assert len(resumed.stories) == 6


def test_a_saved_tracker_keeps_an_article_that_is_held_back(tmp_path):
    tracker = StoryTracker(10)
    tracker.add(HEADLINES[:2], [0, 1], embeddings=at_angles(0, 5))
    with pytest.warns(UserWarning, match="held back"):
        tracker.add([WIRE], [900], embeddings=at_angles(90))
    tracker.save(tmp_path / "tracker")
    resumed = densescan.load(tmp_path / "tracker")
    resumed.add([WIRE], [901], embeddings=at_angles(90))
    assert resumed.stories == [(1, 2, 1, 900, 901, WIRE)]


@pytest.mark.parametrize(
    "damage",
    [{"texts": ["one"]}, {"next_story": 0}, {"vectors": np.eye(2, 3)}, {"labels": np.arange(3)}],
)
def test_a_damaged_tracker_is_named(damage, tmp_path):
    tracker, path = StoryTracker(10), tmp_path / "tracker"
    tracker.add(HEADLINES[:2], [0, 1], embeddings=at_angles(0, 5))
    tracker.save(path)
    content = read_archive(path, "densescan model", 99)
    content["features"]["story_tracker"] |= damage
    write_archive(path, content)
    with pytest.raises(ValueError, match="is a damaged"):
        densescan.load(path)
