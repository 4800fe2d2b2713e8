"""Access to the places where krepro stores things: the file system, DVC and git."""
