"""Bring in code objects that were built elsewhere: `import`, `adopt` and `attach`."""
