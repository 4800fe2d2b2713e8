"""Regenerate stale folders. Start with `steps.py`, which has the steps in order."""
