"""Check shards against the locks, and against the rules of hipDNN's loader."""
