"""Write, sign and verify an in-toto statement for each shard."""
