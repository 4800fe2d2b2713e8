"""One module for each command.

A module's `register` declares the command and its flags, and `run` carries the command out. `run`
imports the code that does the work, so that no command pays for the imports of another.
"""
