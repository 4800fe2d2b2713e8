"""Download files from a mirror of Debian's archive."""

import http.client
import os
import shutil
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path

from krepro.errors import KreproError
from krepro.formats import urls

VARIABLE = "KREPRO_DEBIAN_MIRROR"
_MAX_BYTES = 100 << 20
_TIMEOUT_SECONDS = 60


class DownloadError(KreproError):
    """An error for a file that the mirror did not deliver. The caller adds the repair."""


def find_mirror() -> str:
    """Return the URL of the mirror that the environment names, or else of the one that apt uses."""
    mirror = os.environ.get(VARIABLE) or _mirror_of_apt()
    if os.path.isdir(mirror):
        return Path(mirror).resolve().as_uri()
    if not urls.is_url(mirror) or urls.has_credentials(mirror):
        raise KreproError(
            f"the HIP SDK comes from Debian's packages; set {VARIABLE} to the URL of a Debian "
            "mirror, without credentials, or to a folder that holds a copy"
        )
    return mirror.rstrip("/")


def download(mirror: str, path: str) -> bytes:
    """Return a file of the mirror."""
    url = f"{mirror}/{urllib.parse.quote(path, safe='/+')}"
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            content: bytes = response.read(_MAX_BYTES + 1)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise DownloadError(f"{url}: cannot be downloaded ({error})") from None
    if len(content) > _MAX_BYTES:
        raise DownloadError(f"{url}: is larger than {_MAX_BYTES >> 20} MiB")
    return content


def _mirror_of_apt() -> str:
    """Return apt's mirror on a Debian system, or else "".

    The URL is changed to HTTPS, because krepro does not check the signature of an index as apt does.
    """
    if not shutil.which("apt-get"):
        return ""
    command = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    listed = subprocess.run(command, capture_output=True, text=True, check=False).stdout.split()
    mirror = next((url for url in listed if url.startswith(("http://", "https://"))), "")
    return mirror.replace("http://", "https://", 1)
