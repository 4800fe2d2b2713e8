"""Inspect and manage a workspace's state: staleness, selection, locking and the quarantine."""
