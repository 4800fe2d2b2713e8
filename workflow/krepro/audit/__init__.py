"""Verify the whole chain, from sources to shards, and gather the data of the HTML report."""
