"""Generate a C header with each op's arguments and launches."""
