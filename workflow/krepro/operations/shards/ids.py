"""The ids of descriptors and the keys of archives, derived as upstream derives them."""

import functools
import posixpath
import uuid

from krepro.common.digests import digest_of
from krepro.model.folder import Folder
from krepro.operations.shards.layout import op_folder

# Upstream derives FlyDSL's ids from this address with `flydsl` appended. Nothing is fetched.
_NAMESPACE_URL = "https://github.com/ROCm/rocm-libraries/dnn-providers/hip-kernel-provider/"


def descriptor_id(producer: str, name: str) -> str:
    return str(uuid.uuid5(_namespace(producer), name))


def kernel_id(producer: str, folder: Folder, file: str) -> str:
    return descriptor_id(producer, f"ukd/{folder.target}/{folder.op_name}/{file}")


def shared_ids(producer: str, folder: Folder) -> set[str]:
    """Those of a folder's pack, and of its op's own descriptors."""
    op = folder.op_name
    names = [f"{kind}/{op}" for kind in ("kmd", "ued", "udd", "uhd")]
    names += [f"kdp/{op}/{folder.target}", f"umd/{op}/kernel"]
    return {descriptor_id(producer, name) for name in names}


def toc_key(producer: str, folder: Folder, file: str) -> str:
    """An object's key in an archive: its name, and a hash of its place."""
    name, _ = posixpath.splitext(posixpath.basename(file))
    place = f"{op_folder(producer, folder.op_name)}/{folder.target}/{file}"
    return f"{name}_{digest_of({'file': place})[:12]}"


@functools.cache
def _namespace(producer: str) -> uuid.UUID:
    return uuid.uuid5(uuid.NAMESPACE_URL, _NAMESPACE_URL + producer)
