"""Manage the DVC remote: publish, verify, restore and collect garbage."""
