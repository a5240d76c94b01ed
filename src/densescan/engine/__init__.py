"""The jobs as plain functions, from the user's input to a result."""
