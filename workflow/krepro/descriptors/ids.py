"""The ids of descriptors and the keys of archives, derived as upstream derives them."""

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
    return str(uuid.uuid5(_namespace(producer), name))


def key_for(path: str) -> str:
    """The key in an archive of the object at an authored path: its name, and a hash of the path."""
    name, _ = posixpath.splitext(posixpath.basename(path))
    return f"{name}_{digest_of({'file': path})[:12]}"


class Naming:
    """The names under which a folder's objects ship. Without its op, they are the usual ones."""

    def __init__(self, producer: str, folder: Folder, op: Op | None) -> None:
        self._producer = producer
        self._folder = folder
        self._op = op
        self._form = op.form if op else None
        self._keys = self._form.keys if isinstance(self._form, Derived) else {}

    def shared_id(self, kind: str) -> str:
        """That of the folder's pack, or of one of its op's own descriptors."""
        target = self._folder.target
        chosen = self._keys.get(kind, {})
        if kind == "kdp":
            chosen = chosen.get(target, {})
        suffix = {"kdp": f"/{target}", "umd": "/kernel"}.get(kind, "")
        name = f"{kind}/{self._folder.op_name}{suffix}"
        return chosen.get("id") or descriptor_id(self._producer, name)

    @functools.cached_property
    def shared_ids(self) -> set[str]:
        """In lower case."""
        if isinstance(self._form, OwnArchive):
            return set()
        if isinstance(self._form, Authored):
            return {each.link.id for each in self._form.descriptors if each.kind != "ukd"}
        return {self.shared_id(kind).lower() for kind in ("kmd", "ued", "udd", "uhd", "umd", "kdp")}

    def kernel_keys(self, file: str) -> Json:
        """What op.yaml sets in an object's descriptor."""
        chosen = self._keys.get("ukd", {})
        label = f"{self._folder.target}/{file}"
        found: Json = chosen.get(label) or chosen.get(label.removesuffix(".hsaco"), {})
        return found

    def kernel_ids(self, file: str) -> tuple[str, ...]:
        """Those of the descriptors that name an object."""
        if isinstance(self._form, OwnArchive):
            return ()
        if isinstance(self._form, Authored):
            attributes = self._attributes(file)
            return attributes.kernel_ids if attributes else ()
        name = f"ukd/{self._folder.target}/{self._folder.op_name}/{file}"
        return (self.kernel_keys(file).get("id") or descriptor_id(self._producer, name),)

    def authored_path(self, file: str) -> str:
        """An object's place in the descriptors' root."""
        if isinstance(self._form, Authored):
            attributes = self._attributes(file)
            return attributes.path if attributes else file
        if isinstance(self._form, Derived):
            return f"{self._form.folder}/{self._folder.target}/{file}"
        return f"{op_folder(self._producer, self._folder.op_name)}/{self._folder.target}/{file}"

    def key(self, file: str) -> str:
        if isinstance(self._form, OwnArchive):
            return self._form.prefix + file
        return key_for(self.authored_path(file))

    def shards(self, file: str) -> list[str]:
        if isinstance(self._form, Authored):
            attributes = self._attributes(file)
            return sorted(attributes.arches) if attributes else []
        return list(TARGETS[self._folder.target].members)

    def _attributes(self, file: str) -> Attributes | None:
        return self._op.attributes.of(self._folder.target, file) if self._op else None


@functools.cache
def _namespace(producer: str) -> uuid.UUID:
    return uuid.uuid5(uuid.NAMESPACE_URL, _NAMESPACE_URL + producer)
