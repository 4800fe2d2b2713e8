"""The final stages: describe the objects to hipDNN, pack the shards, and check them."""
