"""Derive the ids of descriptors and the keys in archives, in the same way as upstream."""

import functools
import posixpath
import uuid

from krepro.common import Json
from krepro.common.digests import digest_of
from krepro.formats.amdgpu import TARGETS
from krepro.model.attributes import Attributes
from krepro.model.authored import Authored
from krepro.model.folder import Folder
from krepro.model.op import Op
from krepro.model.shard_layout import op_folder
from krepro.model.shipping import Derived, OwnArchive

# Upstream derives FlyDSL's ids from this address with `flydsl` appended. Nothing is fetched.
_NAMESPACE_URL = "https://github.com/ROCm/rocm-libraries/dnn-providers/hip-kernel-provider/"


def descriptor_id(producer: str, name: str) -> str:
    """Return the UUID for a name, such as `ued/rmsnorm`, in a producer's namespace."""
    return str(uuid.uuid5(_namespace(producer), name))


def key_for(path: str) -> str:
    """Return the archive key of the object at an authored path: its name and a hash of the path."""
    name, _ = posixpath.splitext(posixpath.basename(path))
    return f"{name}_{digest_of({'file': path})[:12]}"


class Naming:
    """The ids, keys and paths under which a folder's objects ship.

    If the op is not known, they are the defaults, as though its op.yaml set none.
    """

    def __init__(self, producer: str, folder: Folder, op: Op | None) -> None:
        self._producer = producer
        self._folder = folder
        self._op = op
        self._form = op.form if op else None
        self._keys = self._form.keys if isinstance(self._form, Derived) else {}

    def shared_id(self, kind: str) -> str:
        """Return the id of the folder's pack, or of its op's shared descriptor of that kind."""
        target = self._folder.target
        overrides = self._keys.get(kind, {})
        if kind == "kdp":
            overrides = overrides.get(target, {})
        suffix = {"kdp": f"/{target}", "umd": "/kernel"}.get(kind, "")
        name = f"{kind}/{self._folder.op_name}{suffix}"
        return overrides.get("id") or descriptor_id(self._producer, name)

    @functools.cached_property
    def shared_ids(self) -> set[str]:
        """The ids of all the folder's descriptors except the kernels', in lower case."""
        if isinstance(self._form, OwnArchive):
            return set()
        if isinstance(self._form, Authored):
            return {each.link.id for each in self._form.descriptors if each.kind != "ukd"}
        return {self.shared_id(kind).lower() for kind in ("kmd", "ued", "udd", "uhd", "umd", "kdp")}

    def kernel_keys(self, file: str) -> Json:
        """Return the keys that op.yaml sets in an object's descriptor."""
        overrides = self._keys.get("ukd", {})
        label = f"{self._folder.target}/{file}"
        keys: Json = overrides.get(label) or overrides.get(label.removesuffix(".hsaco"), {})
        return keys

    def kernel_ids(self, file: str) -> tuple[str, ...]:
        """Return the ids of the kernel descriptors that refer to an object."""
        if isinstance(self._form, OwnArchive):
            return ()
        if isinstance(self._form, Authored):
            attributes = self._attributes(file)
            return attributes.kernel_ids if attributes else ()
        name = f"ukd/{self._folder.target}/{self._folder.op_name}/{file}"
        return (self.kernel_keys(file).get("id") or descriptor_id(self._producer, name),)

    def authored_path(self, file: str) -> str:
        """Return an object's path in the authored descriptor root."""
        if isinstance(self._form, Authored):
            attributes = self._attributes(file)
            return attributes.path if attributes else file
        if isinstance(self._form, Derived):
            return f"{self._form.folder}/{self._folder.target}/{file}"
        return f"{op_folder(self._producer, self._folder.op_name)}/{self._folder.target}/{file}"

    def key(self, file: str) -> str:
        """Return an object's key in its archive."""
        if isinstance(self._form, OwnArchive):
            return self._form.prefix + file
        return key_for(self.authored_path(file))

    def shards(self, file: str) -> list[str]:
        """Return the architectures whose shards an object goes into."""
        if isinstance(self._form, Authored):
            attributes = self._attributes(file)
            return sorted(attributes.arches) if attributes else []
        return list(TARGETS[self._folder.target].members)

    def _attributes(self, file: str) -> Attributes | None:
        return self._op.attributes.of(self._folder.target, file) if self._op else None


@functools.cache
def _namespace(producer: str) -> uuid.UUID:
    return uuid.uuid5(uuid.NAMESPACE_URL, _NAMESPACE_URL + producer)
