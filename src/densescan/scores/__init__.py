"""How good is a clustering? By density alone, or against known labels."""

from densescan.scores.against_truth import agreement, b_cubed
from densescan.scores.validity import dbcv, evaluate

__all__ = ["agreement", "b_cubed", "dbcv", "evaluate"]
