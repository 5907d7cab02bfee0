"""One check for each cause. Each reads a Case, and yields findings and what it could not check."""
