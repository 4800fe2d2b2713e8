"""Make a release, verify one with no clone, and rebuild one from its commit."""
