"""One verb each. An operation plans first, then acts, and returns values for others to print."""
