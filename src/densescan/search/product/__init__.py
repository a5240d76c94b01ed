"""Prepares wide rows for the tree's second leaf test, a filtered matrix product."""
