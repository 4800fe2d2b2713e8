"""AMD's code object manager, through ctypes, with the three actions that rocKE runs."""

import ctypes
import os
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from krepro.worker.errors import BuildError

_SOURCE, _LOG, _EXECUTABLE = 1, 5, 8


class _Enums(NamedTuple):
    llvm_ir: int
    actions: tuple[int, int, int]  # source to bitcode, to relocatable, to executable
    flavor: str  # of the IR that rocKE should emit for it


# The values changed with the major version.
_ENUMS = {2: _Enums(5, (2, 6, 9), "llvm20"), 3: _Enums(4, (2, 4, 7), "llvm22")}


class _Handle(ctypes.Structure):
    _fields_ = (("value", ctypes.c_uint64),)


class _SymbolInfo(ctypes.Structure):
    _fields_ = (("file", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3))


class Comgr:
    """A comgr library, set up for one target."""

    def __init__(self, path: str, target: str) -> None:
        # Its disk cache would keep bytes that depend on what another process compiled before.
        os.environ["AMD_COMGR_CACHE"] = "0"
        self._library = _load(path)
        major = ctypes.c_size_t()
        minor = ctypes.c_size_t()
        self._library.amd_comgr_get_version(ctypes.byref(major), ctypes.byref(minor))
        name = f"comgr {major.value}.{minor.value} ({path})"
        if major.value not in _ENUMS:
            raise BuildError(f"{name} is not supported; name one of major version 2 or 3")
        self._enums = _ENUMS[major.value]
        self.flavor = self._enums.flavor
        self._extra_options = ["-mcode-object-version=6"] if target.endswith("-generic") else []
        self._action = self._create("action_info")
        isa = f"amdgcn-amd-amdhsa--{target}".encode()
        if self._library.amd_comgr_action_info_set_isa_name(self._action, isa):
            raise BuildError(
                f"{name} cannot compile for {target}; "
                "name a newer library, or set toolchain.rocke_backend to clang"
            )
        self._call("action_info_set_language", self._action, self._enums.llvm_ir)
        self._call("action_info_set_logging", self._action, ctypes.c_bool(True))

    def compile(self, ir: str, options: Sequence[str]) -> bytes:
        flags = [option.encode() for option in (*options, *self._extra_options)]
        array = (ctypes.c_char_p * len(flags))(*flags)
        self._call("action_info_set_option_list", self._action, array, ctypes.c_size_t(len(flags)))
        source = self._create("data", _SOURCE)
        text = ir.encode()
        self._call("set_data", source, ctypes.c_size_t(len(text)), text)
        self._call("set_data_name", source, b"kernel.ll")
        inputs = self._create("data_set")
        self._call("data_set_add", inputs, source)
        for action in self._enums.actions:
            outputs = self._create("data_set")
            status = self._library.amd_comgr_do_action(action, self._action, inputs, outputs)
            for log in self._items(outputs, _LOG):
                sys.stderr.write(log.decode(errors="replace"))
            if status:
                raise BuildError(f"comgr's action {action} failed with status {status}")
            inputs = outputs
        return self._items(inputs, _EXECUTABLE)[0]

    def _items(self, data_set: _Handle, kind: int) -> list[bytes]:
        count = ctypes.c_size_t()
        items = []
        self._call("action_data_count", data_set, kind, ctypes.byref(count))
        for index in range(count.value):
            item = _Handle()
            size = ctypes.c_size_t()
            self._call(
                "action_data_get_data", data_set, kind, ctypes.c_size_t(index), ctypes.byref(item)
            )
            if self._library.amd_comgr_get_data(item, ctypes.byref(size), None) == 0:
                buffer = ctypes.create_string_buffer(size.value)
                self._call("get_data", item, ctypes.byref(size), buffer)
                items.append(buffer.raw)
        return items

    def _create(self, what: str, *arguments: int) -> _Handle:
        """Never released: the process ends with its one object."""
        handle = _Handle()
        self._call(f"create_{what}", *arguments, ctypes.byref(handle))
        return handle

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, f"amd_comgr_{name}")(*arguments):
            raise BuildError(f"amd_comgr_{name} failed with status {status}")


def _load(path: str) -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(path)
        entry = library.amd_comgr_get_version
    except (OSError, AttributeError) as error:
        raise BuildError(f"{path} does not load as comgr: {error}") from None
    # A symbol is also found in whatever the named library links to, and no digest covers that.
    info = _SymbolInfo()
    ctypes.CDLL(None).dladdr(ctypes.cast(entry, ctypes.c_void_p), ctypes.byref(info))
    if not os.path.samefile(info.file, path):
        raise BuildError(
            f"{path} only leads to {os.fsdecode(info.file)}; name that library, with its digest"
        )
    return library
