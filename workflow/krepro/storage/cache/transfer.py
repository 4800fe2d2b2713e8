"""The child process that reads and writes the shared cache, through fsspec.

A hung mount, a name lookup or a library's retries cannot be interrupted within a process. In a
process of their own, the parent ends them all with one signal.
"""

import contextlib
import errno
import gc
import os
import pickle
import re
import shutil
import signal
import stat
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from krepro.common.cache import add_checksum, entry_path, remove_checksum
from krepro.errors import FormatError
from krepro.formats.urls import is_url
from krepro.storage.cache import entries
from krepro.storage.cache.entries import Version
from krepro.storage.cache.protocol import READY, Action, Answer, Request, Trouble, damaged
from krepro.storage.cache.settings import WRITE_VARIABLE, SharedSettings

_PARALLEL_REQUESTS = 10  # the size of botocore's pool of connections
_ANONYMOUS = "for a public bucket, run `export FSSPEC_S3_ANON=true`"


class _Store:
    """The files of a shared cache, in a folder or a bucket."""

    def __init__(self, settings: SharedSettings) -> None:
        import fsspec

        self._root = settings.location
        self._is_bucket = is_url(self._root)
        self._files: Any
        if self._is_bucket:
            # With botocore's five attempts, a server that is down would use up the time limit.
            os.environ.setdefault("AWS_MAX_ATTEMPTS", "3")
            self._files = fsspec.filesystem("s3")
            self._files.retries = 2  # s3fs repeats all of botocore's attempts, in two nested loops.
            self._files.connect()
        else:
            self._files = fsspec.filesystem("file", auto_mkdir=True)
            if settings.is_writable:
                self._files.makedirs(self._root, exist_ok=True)
            # Whoever may read or write the top folder may do the same with all that is put in it.
            os.umask(~self._files.info(self._root)["mode"] & 0o077)

    def answer(self, request: Request) -> Answer:
        """Carry out a request."""
        path = f"{self._root}/{entry_path(request.kind, request.key)}"
        try:
            if request.action is Action.READ:
                return Answer(request.number, self._read(path, request.key))
            if request.version is None:
                self._remove(path)
            else:
                self._add(path, request.key, request.version)
        except FormatError:
            return Answer(request.number, trouble=damaged(request.key))
        except Exception as error:  # botocore and aiohttp have many errors with no common base
            return Answer(request.number, trouble=_describe(error, request.action))
        return Answer(request.number)

    def _read(self, path: str, key: str) -> tuple[Version, ...]:
        """Return an entry's versions, or none if it is missing. Raise FormatError if it is damaged."""
        try:
            # A FIFO would hang, and a loop of links would look like a fault of the whole cache.
            if not (self._is_bucket or stat.S_ISREG(os.lstat(path).st_mode)):
                raise FormatError("is no regular file")
            # The range limits the size, and spares s3fs a request that asks for it.
            entry = self._files.cat_file(path, start=0, end=entries.MAX_SHARED_BYTES)
        except OSError as error:
            code = _s3_code(error)
            if isinstance(error, FileNotFoundError) and code != "NoSuchBucket":
                return ()
            if error.errno in (errno.ENOTDIR, errno.ELOOP):
                raise FormatError("lies in a damaged folder") from None
            if code == "InvalidRange":
                raise FormatError("is empty") from None
            raise
        value = remove_checksum(key, entry)
        if value is None:
            raise FormatError("has a wrong checksum")
        return tuple(entries.unpack(value, entries.MAX_SHARED_BYTES))

    def _add(self, path: str, key: str, version: Version) -> None:
        """Write an entry with a new version. A damaged entry is replaced."""
        try:
            older = self._read(path, key)
        except (FormatError, PermissionError):
            older = ()
        if older[:1] == (version,):
            return
        entry = add_checksum(key, entries.pack(version, older))
        if self._is_bucket:
            self._files.pipe_file(path, entry)
            return
        # A file is renamed into place, so that no reader sees a part of it.
        partial = f"{path}.{os.urandom(6).hex()}.partial"
        try:
            self._files.pipe_file(partial, entry)
            if _is_folder(path):
                shutil.rmtree(path)
            os.replace(partial, path)
        except OSError:
            self._remove(partial)  # On a full disk, it would keep the last free space.
            raise

    def _remove(self, path: str) -> None:
        if not self._is_bucket and _is_folder(path):
            shutil.rmtree(path)
        elif self._is_bucket or os.path.lexists(path):
            self._files.rm_file(path)


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _s3_code(error: BaseException) -> str | None:
    """Return the code of the S3 error that s3fs has turned into this error, such as `NoSuchKey`."""
    code = getattr(error.__cause__, "response", None) or {}
    code = code.get("Error", {}).get("Code")
    return code if isinstance(code, str) and re.fullmatch(r"[A-Za-z0-9]{1,40}", code) else None


def _describe(error: Exception, action: Action) -> Trouble:
    """Return the trouble for an error, without the error's own text, which may quote a secret."""
    number = getattr(error, "errno", None)
    cause = _s3_code(error) or (os.strerror(number) if number else type(error).__name__)
    if isinstance(error, ImportError):
        library = "fsspec" if error.name == "fsspec" else "s3fs"
        return Trouble(f"needs {library}; install krepro with `pip install '.[s3]'`", is_fatal=True)
    if cause == "NoCredentialsError":
        return Trouble(f"needs credentials; set AWS's variables, or {_ANONYMOUS}", is_fatal=True)
    if isinstance(error, FileNotFoundError) and action is Action.READ:
        return Trouble(f"does not exist ({cause}); create it, or correct its name", is_fatal=True)
    if isinstance(error, OSError) and action is not Action.READ:
        repair = f"check its permissions and its space, or run `unset {WRITE_VARIABLE}`"
        return Trouble(f"cannot be written ({cause}); {repair}")
    if isinstance(error, PermissionError):
        # S3 also refuses a missing entry to whoever may not list the bucket, so others may be hits.
        return Trouble(f"refused a read ({cause}); check that you may read and list it")
    return Trouble(f"cannot be reached ({cause}); check its server and its settings", is_fatal=True)


def _serve() -> None:
    """Answer the requests on standard input, until the parent closes it."""
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not get among the answers.
    one_at_a_time = threading.Lock()

    def send(answer: Answer) -> None:
        with one_at_a_time:
            pickle.dump(answer, answers)
            answers.flush()

    def open_store(settings: SharedSettings) -> _Store:
        gc.disable()  # The imports make many objects, and no garbage.
        try:
            store = _Store(settings)
        except Exception as error:
            send(Answer(READY, trouble=_describe(error, Action.READ)._replace(is_fatal=True)))
            raise
        gc.freeze()
        gc.enable()
        send(Answer(READY))
        return store

    # Opening can hang too. This thread only reads, so it always notices that the parent has died.
    try:
        pool = ThreadPoolExecutor(_PARALLEL_REQUESTS)
        opened = pool.submit(open_store, pickle.load(requests))
        while True:
            request = pickle.load(requests)
            pool.submit(lambda request: send(opened.result().answer(request)), request)
    finally:
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                os.killpg(os.getpid(), signal.SIGKILL)  # with AWS's `credential_process`, if any
        os._exit(0)  # A normal exit would wait for requests that hang.


if __name__ == "__main__":
    _serve()
