"""The command line and the Snakefile's side: read the flags, call an operation, print its result."""
