"""News stories: groups of articles about one event. It needs the extra `stories`."""

from densescan.stories.embed import embed_texts
from densescan.stories.find import Stories, find_stories
from densescan.stories.story import Story
from densescan.stories.tracker import StoryTracker

__all__ = ["Stories", "Story", "StoryTracker", "embed_texts", "find_stories"]
