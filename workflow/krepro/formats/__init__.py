"""File formats, as pure functions of bytes. Every reader raises FormatError and nothing else."""
