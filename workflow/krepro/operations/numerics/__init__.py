"""Check recorded objects against their ops' references. `course` chooses the engine for each."""
