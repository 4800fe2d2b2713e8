"""Read the environment variables that name the shared cache.

No message repeats a variable's value, since a wrong value may hold a secret.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from krepro.errors import KreproError
from krepro.formats.urls import is_url

VARIABLE = "KREPRO_SHARED_CACHE"
WRITE_VARIABLE = "KREPRO_SHARED_CACHE_WRITE"
# Snakemake sets this to a folder in which the jobs of one run leave notes about the shared cache.
NOTES_VARIABLE = "KREPRO_RUN_NOTES"

_S3_URL = r"s3://[\w.-]+(/[^?#*\s]*)?"


@dataclass(frozen=True)
class SharedSettings:
    """Where the shared cache is, and whether this process may write to it."""

    location: str  # an absolute path or an `s3://` URL, with no slash at its end
    is_writable: bool
    notes: Path | None  # see NOTES_VARIABLE


def read_settings() -> SharedSettings | None:
    """Return the shared cache's settings, or None if there is none. Raise for a wrong value."""
    location = os.environ.get(VARIABLE)
    write = os.environ.get(WRITE_VARIABLE, "")
    if write not in ("", "0", "1"):
        raise KreproError(
            f"{WRITE_VARIABLE} must be 1 or 0; run `export {WRITE_VARIABLE}=1` to write to the "
            f"shared cache, or `unset {WRITE_VARIABLE}`"
        )
    if location is None and write == "1":
        raise KreproError(
            f"{WRITE_VARIABLE} is 1, but {VARIABLE} is not set; "
            f"set it to a folder or an s3:// URL, or run `unset {WRITE_VARIABLE}`"
        )
    if not location:
        return None
    if not (is_url(location) or location.startswith("s3:")):
        location = str(Path(os.path.expanduser(location)).absolute())
    elif re.fullmatch(_S3_URL, location):
        location = location.rstrip("/")
    else:
        raise KreproError(
            f"{VARIABLE} must be a folder, or a URL like s3://bucket/path with no credentials or "
            f"options in it; give those in AWS's own variables, or run `unset {VARIABLE}`"
        )
    notes = os.environ.get(NOTES_VARIABLE)
    return SharedSettings(location, write == "1", Path(notes) if notes else None)
