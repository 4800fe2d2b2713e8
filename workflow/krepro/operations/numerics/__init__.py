"""Check recorded objects against their ops' references. `course` has the steps in their order."""
