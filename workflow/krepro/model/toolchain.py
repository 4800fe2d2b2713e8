"""A toolchain as `params.yaml` and `op.yaml` ask for it, and as a lock records it."""

from collections.abc import Mapping
from dataclasses import dataclass

from krepro.common import Json
from krepro.errors import FormatError
from krepro.formats.json_text import member


@dataclass(frozen=True)
class LibrarySetting:
    """Where a library is, and the digest that it must have."""

    path: str  # may use `~` and `$VARIABLES`, as it differs between machines
    sha256: str


@dataclass(frozen=True)
class ToolchainSettings:
    """The keys under `toolchain`."""

    requirements: str  # the path of the hashed requirements file, whose key is `lock`
    libraries: Mapping[str, LibrarySetting]
    options: Mapping[str, str]

    @classmethod
    def read(cls, keys: Json) -> "ToolchainSettings":
        return cls(keys["lock"], {}, {}).overridden(keys)

    def overridden(self, keys: Json) -> "ToolchainSettings":
        libraries = dict(self.libraries)
        options = dict(self.options)
        for key, value in keys.items():
            if isinstance(value, dict):
                libraries[key] = LibrarySetting(value["path"], value["sha256"].lower())
            elif key != "lock":
                options[key] = value
        return ToolchainSettings(keys.get("lock", self.requirements), libraries, options)


@dataclass(frozen=True)
class ToolchainIdentity:
    """What decides an object's bytes in a toolchain. No part of it differs between machines.

    It names the requirements and not the wheels: each Python picks other wheels, for the same bytes.
    """

    requirements: str  # the file's path
    sha256: str  # and its digest
    packages: Mapping[str, str]  # the compilers' versions
    parts: Mapping[str, str]  # by key of `toolchain`: a library's digest, or an option's value

    def to_json(self) -> Json:
        return {
            "lock": self.requirements,
            "sha256": self.sha256,
            "packages": self.packages,
            **self.parts,
        }

    @classmethod
    def from_json(cls, keys: Json) -> "ToolchainIdentity":
        packages = member(keys, "packages", dict)
        parts = {key: keys[key] for key in keys if key not in ("lock", "sha256", "packages")}
        if not all(isinstance(value, str) for value in (*packages.values(), *parts.values())):
            raise FormatError("lacks a valid 'toolchain'")
        return cls(member(keys, "lock", str), member(keys, "sha256", str), packages, parts)


def identity_as_json(identity: ToolchainIdentity | None) -> Json:
    """An imported object has no toolchain, which is stored as `{}`."""
    return identity.to_json() if identity else {}
