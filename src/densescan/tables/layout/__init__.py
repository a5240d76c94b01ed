"""Finds the table in a text file or a sheet: its delimiter, comments, header and rows."""
