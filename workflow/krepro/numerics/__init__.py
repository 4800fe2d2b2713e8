"""Check recorded objects against their references, by sending them to an engine."""
