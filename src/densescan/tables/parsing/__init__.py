"""Turns cells into numbers and times."""
