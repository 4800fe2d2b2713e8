"""The interpreter, in C, and the records through which Python drives it.

`machine.c` includes the other C files and schedules the steps. `tables/` has a row for what each
arithmetic instruction computes, and `rows.c` says how a row is written.
"""
