"""The command line and the Snakefile's side: read the flags, call the layers below, and print."""
