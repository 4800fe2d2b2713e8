"""AMD's GPU instruction sets: decoding, and each target's rules as data.

Lint and the machine engine both build on this package. The engine runs in a worker, so this package
needs only the standard library.
"""
