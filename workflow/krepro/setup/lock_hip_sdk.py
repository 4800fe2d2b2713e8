"""Add the HIP SDK to a workspace's toolchain, or move it to Debian's current packages."""

import posixpath

from krepro.errors import FormatError, KreproError
from krepro.formats import sha256sums, yaml_edit
from krepro.model import params
from krepro.model.workspace import Workspace
from krepro.setup.lock_toolchains import Locked
from krepro.storage.files import write_if_changed
from krepro.toolchain import debian_mirror, hip_sdk

_DEFAULT_LIST = "workflow/envs/hip-packages.lock"


def lock(workspace: Workspace) -> Locked:
    """Choose and install the SDK's packages, write their list, and set `toolchain.hip_sdk`."""
    try:
        packages = hip_sdk.resolve()
        digest = hip_sdk.install(packages)
    except debian_mirror.DownloadError as error:
        raise KreproError(
            f"{error}; set {debian_mirror.VARIABLE} to another Debian mirror"
        ) from None

    present = workspace.params.toolchain.libraries.get(hip_sdk.KEY)
    path = (present and present.packages) or _DEFAULT_LIST
    has_changed = write_if_changed(workspace.root / path, sha256sums.write(packages))
    setting = {"packages": path, "sha256": digest}
    content = (workspace.root / params.FILE).read_bytes()
    try:
        content = yaml_edit.with_nested_value(content, ("toolchain", hip_sdk.KEY), setting)
    except FormatError as error:
        raise KreproError(f"{params.FILE}: {error}") from None
    has_changed |= write_if_changed(workspace.root / params.FILE, content)
    return Locked(path, has_changed, dict(map(_name_and_version, sorted(packages))))


def _name_and_version(path: str) -> tuple[str, str]:
    """Return the first two parts of a file name such as `libc6-dev_2.43-7_amd64.deb`."""
    name, _, rest = posixpath.basename(path).partition("_")
    return name, rest.partition("_")[0]
