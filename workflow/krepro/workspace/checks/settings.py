"""Check the settings of an op and its pointers.

A regeneration cannot fix these problems, so it refuses to run while they exist.
"""

from collections.abc import Iterator

from krepro.errors import KreproError
from krepro.formats import pointer, urls
from krepro.model.finding import Code, Finding, Severity
from krepro.model.folder import Folder
from krepro.model.op import Op
from krepro.model.repairs import Advice
from krepro.model.workspace import Workspace


def check_settings(op: Op, *, has_old_lock: bool = False) -> Iterator[Finding]:
    """Yield findings for an op's settings that have no effect, and for credentials in `origin`.

    With `has_old_lock`, a setting that has no effect is only a warning, because the folders that
    an earlier release recorded must still pack.
    """
    severity = Severity.WARNING if has_old_lock else Severity.ERROR
    for setting in op.ignored_settings:
        advice = Advice(setting.advice)
        yield Finding(Code.SETTING_IGNORED, setting.place, setting.message, advice, severity)
    origin = op.origin or ""
    if urls.has_credentials(origin):
        message = "`origin` holds a password or a token, which would ship in each shard's NOTICE"
        advice = Advice(f"make it {urls.without_credentials(origin)!r}, and revoke the token")
        yield Finding(Code.CREDENTIALS_IN_URL, op.file, message, advice)


def require_supported_keys(workspace: Workspace, folder: Folder) -> None:
    """Raise if a folder's pointer has a DVC key that krepro cannot honour."""
    if key := pointer.unsupported_key(workspace.read(folder.pointer) or b""):
        raise KreproError(
            f"{folder.pointer}: `{key}` is not supported, as krepro keeps every folder in DVC's cache "
            "and stores it by its content; remove that key. `push: false` keeps a folder off the remote"
        )
