"""One HTML file that shows a clustering, and works offline."""
