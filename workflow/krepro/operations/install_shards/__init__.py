"""Copy packed shards into a provider's tree, beside what other packers have put there."""
