"""Work out what a shard holds, and write and read its files."""
