"""The command line: parsing and printing, and no logic."""
