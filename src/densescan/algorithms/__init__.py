"""Given neighbours, what are the clusters? Each pass is a visitor that serves every search."""
