"""What a shard holds, and how its files are written and read."""
