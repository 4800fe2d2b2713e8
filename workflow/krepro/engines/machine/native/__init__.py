"""The interpreter, in C, and the records through which Python drives it.

`machine.c` schedules the steps, and `tables/` holds what each instruction computes.
"""
