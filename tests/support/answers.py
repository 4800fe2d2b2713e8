"""Compare an answer of `--json` with the one that a release gave."""


def lost(old, new, place=""):
    """What an old answer said and a new one does not. Keys and warnings may be added."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key not in new:
                yield f"{place}.{key} is gone"
            elif key == "findings":
                yield from (each for each in value if each not in new[key])
            else:
                yield from lost(value, new[key], f"{place}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for before, after in zip(old, new, strict=True):
            yield from lost(before, after, f"{place}[]")
    elif old != new:
        yield f"{place} was {old!r}, and is {new!r}"
