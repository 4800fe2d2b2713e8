"""Defines a toolchain as `params.yaml` and `op.yaml` configure it, and as a lock records it."""

from collections.abc import Mapping
from dataclasses import dataclass

from krepro.common import Json
from krepro.errors import FormatError
from krepro.formats.json_text import member


@dataclass(frozen=True)
class LibrarySetting:
    """The place of a library, and the digest that the library must have."""

    path: str | None  # may use `~` and `$VARIABLES`, as it differs between machines
    sha256: str
    packages: str | None = None  # in place of a path: the list of packages that krepro installs


@dataclass(frozen=True)
class ToolchainSettings:
    """The settings under the key `toolchain`."""

    requirements: str  # the path of the hashed requirements file, whose key is `lock`
    libraries: Mapping[str, LibrarySetting]
    options: Mapping[str, str]

    @classmethod
    def read(cls, keys: Json) -> "ToolchainSettings":
        """Read the `toolchain` of a params.yaml that has passed its schema."""
        return cls(keys["lock"], {}, {}).overridden(keys)

    def overridden(self, keys: Json) -> "ToolchainSettings":
        """Return these settings with some keys replaced, such as by an op's own `toolchain`."""
        libraries = dict(self.libraries)
        options = dict(self.options)
        for key, value in keys.items():
            if isinstance(value, dict):
                digest = value["sha256"].lower()
                libraries[key] = LibrarySetting(value.get("path"), digest, value.get("packages"))
            elif key != "lock":
                options[key] = value
        return ToolchainSettings(keys.get("lock", self.requirements), libraries, options)


@dataclass(frozen=True)
class ToolchainIdentity:
    """The facts about a toolchain that decide an object's bytes, which are the same on every machine.

    They name the requirements and not the wheels, because different versions of Python install
    different wheels and still give the same bytes.
    """

    requirements: str  # the path of the requirements file
    sha256: str  # the digest of the requirements file
    packages: Mapping[str, str]  # the compilers' versions
    parts: Mapping[str, str]  # by key of `toolchain`: a library's digest, or an option's value

    def to_json(self) -> Json:
        """Return the identity as a lock stores it."""
        return {
            "lock": self.requirements,
            "sha256": self.sha256,
            "packages": self.packages,
            **self.parts,
        }

    @classmethod
    def from_json(cls, keys: Json) -> "ToolchainIdentity":
        """Parse the `toolchain` of a lock. Raise FormatError if it is malformed."""
        packages = member(keys, "packages", dict)
        parts = {key: keys[key] for key in keys if key not in ("lock", "sha256", "packages")}
        if not all(isinstance(value, str) for value in (*packages.values(), *parts.values())):
            raise FormatError("lacks a valid 'toolchain'")
        return cls(member(keys, "lock", str), member(keys, "sha256", str), packages, parts)


def identity_as_json(identity: ToolchainIdentity | None) -> Json:
    """Return an identity as a lock stores it, or `{}` for imported objects, which have none."""
    return identity.to_json() if identity else {}
