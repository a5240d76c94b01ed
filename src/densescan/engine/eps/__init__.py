"""Helps to choose eps: core distances, the sweep over every eps, and the automatic choice."""
