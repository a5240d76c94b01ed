"""How far? Each metric has one reference formula, and an embedding that searches filter in."""
