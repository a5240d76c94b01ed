"""Is this valid? Every error names the value, the cause and the fix."""
