"""How does it run here: compile cache, threads and vector instructions."""
