"""What git remembers: trace an artifact, build it again, and compare two revisions."""
