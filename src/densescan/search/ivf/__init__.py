"""The approximate search of wide rows: an inverted file (IVF) of k-means parts."""
