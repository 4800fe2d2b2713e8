"""The state of a workspace: what is current or stale, selection, locking and the quarantine."""
