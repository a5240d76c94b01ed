"""The clustering algorithms, which turn what a search reports into clusters."""
