"""Regenerate stale folders. `steps.py` has the steps in their order."""
