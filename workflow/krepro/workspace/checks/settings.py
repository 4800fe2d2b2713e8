"""What is wrong with an op's settings. No regeneration mends it, so a regeneration refuses it."""

from collections.abc import Iterator

from krepro.errors import KreproError
from krepro.formats import pointer, urls
from krepro.model.finding import Code, Finding, Severity
from krepro.model.folder import Folder
from krepro.model.op import Op
from krepro.model.repairs import Advice
from krepro.model.workspace import Workspace


def check_settings(op: Op, *, is_of_an_earlier_release: bool = False) -> Iterator[Finding]:
    """What an earlier release recorded must still pack, so there an idle setting is a warning."""
    severity = Severity.WARNING if is_of_an_earlier_release else Severity.ERROR
    for each in op.idle_settings:
        yield Finding(Code.SETTING_IGNORED, each.place, each.message, Advice(each.advice), severity)
    if urls.has_credentials(op.origin or ""):
        message = "`origin` holds a password or a token, which would ship in each shard's NOTICE"
        advice = Advice(
            f"make it {urls.without_credentials(op.origin or '')!r}, and revoke the token"
        )
        yield Finding(Code.CREDENTIALS_IN_URL, op.file, message, advice)


def require_supported_keys(workspace: Workspace, folder: Folder) -> None:
    """Refuse a pointer with a key that krepro could not honour."""
    if key := pointer.unsupported_key(workspace.read(folder.pointer) or b""):
        raise KreproError(
            f"{folder.pointer}: `{key}` is not supported, as krepro keeps every folder in DVC's cache "
            "and stores it by its content; remove that key. `push: false` keeps a folder off the remote"
        )
