"""Count work, for the tests that guard how it grows."""

import tracemalloc


def count_calls(monkeypatch, owner, name):
    """Return a list that gets the arguments of each call of a function, which still runs."""
    calls = []
    function = getattr(owner, name)

    def counted(*arguments, **keywords):
        calls.append(arguments)
        return function(*arguments, **keywords)

    monkeypatch.setattr(owner, name, counted)
    return calls


def peak_bytes(work):
    """Return the most memory that Python held for some work at any time."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
