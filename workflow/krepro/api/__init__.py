"""The Python interface: a workspace's objects and their history as pandas tables."""
