"""What tests share: the oracle, generated inputs, and the scripts that they start."""
