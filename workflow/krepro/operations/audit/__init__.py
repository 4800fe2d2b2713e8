"""Check the whole chain: every folder, then shards, attestations, the remote and rebuilds."""
