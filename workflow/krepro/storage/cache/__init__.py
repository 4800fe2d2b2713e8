"""The cache of objects and of the results of lint and numerics: this machine's, then a shared one.

`session.open_cache` is the way in.
"""
