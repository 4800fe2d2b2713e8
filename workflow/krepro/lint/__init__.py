"""Check machine code without running it: `krepro lint`.

`checker.py` checks one object. It follows each kernel's control flow with `flow/`, and applies the
rules of `krepro.isa` with `checks/`. `runs.py` does that for many objects, in child processes and
through the cache. `files.py` and `recorded.py` choose the objects, and `summary.py` turns the results
into findings.
"""
