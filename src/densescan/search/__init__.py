"""Who is near? A search runs queries against targets and reports to a visitor."""
