"""The box tree, which serves dense rows under every compiled metric: its builders and its walk."""
