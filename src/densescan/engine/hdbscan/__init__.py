"""HDBSCAN's fit and its model."""
