"""A reader and a writer for each file format. `catalogue.py` lists them."""
