"""Bring the folders up to date. `course.py` has the steps in their order."""
