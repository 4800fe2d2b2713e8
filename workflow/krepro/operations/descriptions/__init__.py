"""What each op puts into a shard: descriptors that are derived or authored, or an archive alone."""
