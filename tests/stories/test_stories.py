from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from densescan.cli.main import main
from densescan.stories import StoryTracker, find_stories
from tests.support.commands import write
from tests.support.interruptions import count_lines, interrupted

HEADLINES = [
    "Volcano erupts in Iceland, forcing a town to evacuate",
    "Icelandic town evacuated as volcano erupts",
    "Iceland volcano eruption prompts evacuation of town",
    "Central bank raises interest rates by half a point",
    "Interest rates rise half a point, central bank announces",
    "A recipe for lemon cake",
]
WIRE = "Harbour bridge closed after a cargo ship strikes its northern pier overnight"


def at_angles(*degrees):
    return np.column_stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])


@pytest.mark.download
def test_raw_headlines_go_through_the_real_model():
    found = find_stories([*HEADLINES, None, " "])
    assert found.labels.tolist() == [0, 0, 0, 1, 1, -1, -1, -1]
    assert found.stories[0].headline in HEADLINES[:3]
    assert found.threshold == find_stories(HEADLINES[:2]).threshold == pytest.approx(0.69)


def test_copies_are_one_text_and_a_story():
    texts = [WIRE, WIRE.upper(), f"{WIRE} - AP", HEADLINES[0]]
    found = find_stories(texts, embeddings=at_angles(0, 6, 12, 180))
    assert found.labels.tolist() == [0, 0, 0, -1]
    assert found.stories[0][:3] == (0, 3, 1)


@pytest.mark.parametrize("texts", [[WIRE] * 4, HEADLINES[:4]])
def test_within_is_the_longest_gap(texts):
    days = np.datetime64("2025-01-01") + np.array([0, 3, 6, 10])
    found = find_stories(texts, embeddings=at_angles(0, 20, 10, 5), times=days, within="3d")
    assert found.labels.tolist() == [0, 0, 0, -1]
    assert (found.stories[0].first, found.stories[0].last) == (days[0], days[2])


def test_the_tracker_keeps_ids_and_forgets():
    tracker = StoryTracker(10)
    assert tracker.add(HEADLINES[:2], [0, 1], embeddings=at_angles(0, 5)).tolist() == [0, 0]
    with pytest.raises(ValueError, match="features"):
        tracker.add([WIRE], [2], embeddings=[[1, 0, 0]])
    assert tracker.add([WIRE, WIRE], [8, 9], embeddings=at_angles(90, 91)).tolist() == [1, 1]
    tracker.add(HEADLINES[5:], [15], embeddings=at_angles(200))
    assert tracker.events == [("ended", 0, ())]
    assert tracker.stories == [(1, 2, 1, 8, 9, WIRE)]


def test_a_tracker_refuses_local_times_after_zoned_ones():
    tracker, noon = StoryTracker("1d"), pd.to_datetime(["2025-01-01 12:00"])
    tracker.add(HEADLINES[:1], noon.tz_localize("Asia/Tokyo"), embeddings=at_angles(0))
    with pytest.raises(TypeError, match="time zone"):
        tracker.add(HEADLINES[1:2], noon, embeddings=at_angles(1))
    assert tracker.add(HEADLINES[1:2], noon.tz_localize("UTC"), embeddings=at_angles(1)) == [0]


def test_the_command_scores_and_keeps_text_as_text(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    titles = ["=1+1 <script>alert(1)</script>"] * 2 + HEADLINES[:2]
    days = [f"2025-01-0{day}" for day in range(1, 5)]
    pd.DataFrame({"title": titles, "day": days, "known": list("aabb")}).to_csv("in.csv")
    np.save("e.npy", at_angles(0, 0, 90, 95))
    command = "stories in.csv --text title --embeddings e.npy --time day --within 3d --truth known"
    assert main(f"{command} -o out.csv --clusters c.csv --report r.html".split()) == 0
    assert "ARI 1.000" in capsys.readouterr().out
    assert pd.read_csv("out.csv").cluster.tolist() == [0, 0, 1, 1]
    assert pd.read_csv("c.csv").headline[0].startswith("'=")
    assert "<script" not in (tmp_path / "r.html").read_text("utf-8")
    np.save("e.npy", at_angles(0))
    assert main(command.split()) == 1
    assert "has 4 rows" in capsys.readouterr().err


@pytest.mark.parametrize("rows", ["a, b\nc\nd\n", "c\nd\na, b\n"])
def test_an_unquoted_comma_in_a_list_of_headlines_is_named(rows, tmp_path, capsys):
    write(tmp_path / "in.csv", f"title\n{rows}")
    assert main(["stories", str(tmp_path / "in.csv"), "--text", "title"]) == 1
    assert "Put quotes round" in capsys.readouterr().err


def tracked(tracker):
    return tracker.labels.tolist(), tracker.stories, tracker.events


@pytest.mark.parametrize("eps", [None, 0.3])
def test_an_interrupted_add_changes_nothing(eps):
    def started():
        tracker = StoryTracker(10, eps=eps)
        tracker.add([WIRE, *HEADLINES[:2]], [0, 8, 9], embeddings=at_angles(90, 0, 5))
        return tracker

    def add(tracker):
        texts = [f"{HEADLINES[0]} - AP", *HEADLINES[3:5]]
        return tracker.add(texts, [12, 13, 14], embeddings=at_angles(1, 180, 185)).tolist()

    unbroken = started()
    before, lines = tracked(unbroken), count_lines(add, unbroken)
    for line in np.random.default_rng(0).integers(0, lines - 20, 40).tolist():
        tracker = started()
        assert interrupted(add, tracker, line)
        assert tracked(tracker) == before
        assert add(tracker) == [0, 1, 1]
        assert tracked(tracker) == tracked(unbroken)


def test_threads_share_a_tracker():
    tracker, rng = StoryTracker(10), np.random.default_rng(0)
    texts = [rng.bytes(12).hex() for _ in range(80)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda text: tracker.add([text], [0], embeddings=at_angles(0)), texts))
    assert [(story.articles, story.distinct_texts) for story in tracker.stories] == [(80, 80)]


@pytest.mark.parametrize(("next_time", "story"), [(2, (0, 3, 3, 0, 2)), (901, (1, 2, 2, 900, 901))])
def test_an_article_from_the_future_waits_for_the_next(next_time, story):
    tracker = StoryTracker(10)
    tracker.add(HEADLINES[:2], [0, 1], embeddings=at_angles(0, 5))
    before = tracker.stories
    with pytest.warns(UserWarning, match="held back"):
        assert tracker.add([WIRE], [900], embeddings=at_angles(2)).tolist() == [-1]
    assert tracker.stories == before
    tracker.add(HEADLINES[2:3], [next_time], embeddings=at_angles(3))
    assert [found[:5] for found in tracker.stories] == [story]
