"""Verify the whole chain: sources, records, objects, shards, the remote and attestations."""
