"""Where things are kept: the file system, DVC and git."""
