"""What a shard holds, and the rules by which hipDNN loads it."""
