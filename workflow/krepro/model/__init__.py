"""Defines typed records of what a workspace declares and has built, and of findings and repairs."""
