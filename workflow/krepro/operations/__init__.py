"""The work of each command, and the steps that they share. They return values and print nothing."""
