"""Compile LLVM IR with comgr, AMD's code object manager, using the same actions as rocKE."""

import ctypes
import os
import re
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from krepro.common.responses import Failed
from krepro.worker.errors import BuildError
from krepro.worker.isolation import run_isolated

_SOURCE, _LOG, _EXECUTABLE = 1, 5, 8  # kinds of data
_OPENCL = 1  # a language
_PREPROCESS, _TO_BITCODE = 0, 2  # actions

# The flavor of rocKE's IR for each major version of LLVM. rocKE itself uses `llvm22` for LLVM 21, but
# LLVM 21 rejects that flavor's 64-bit size in `make.buffer.rsrc`.
_FLAVORS = {20: "llvm20", 21: "llvm20", 22: "llvm22", 23: "llvm23", 24: "llvm24"}


class _Enums(NamedTuple):
    """The numbers of a language and four actions, which differ between comgr's major versions."""

    llvm_ir: int
    link_bitcode: int
    to_relocatable: int
    to_assembly: int
    to_executable: int


_ENUMS = {2: _Enums(5, 4, 6, 7, 9), 3: _Enums(4, 3, 4, 5, 7)}


class _Handle(ctypes.Structure):
    """An opaque handle of comgr's, for data, a data set or an action's settings."""

    _fields_ = (("value", ctypes.c_uint64),)


class _SymbolInfo(ctypes.Structure):
    """The `Dl_info` of dladdr(3)."""

    _fields_ = (("file", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3))


class Comgr:
    """A comgr library, set up for one target."""

    def __init__(self, path: str, target: str) -> None:
        # With comgr's disk cache, the bytes could depend on what another process compiled before.
        os.environ["AMD_COMGR_CACHE"] = "0"
        self._library = _load(path)
        major = ctypes.c_size_t()
        minor = ctypes.c_size_t()
        self._library.amd_comgr_get_version(ctypes.byref(major), ctypes.byref(minor))
        self._name = f"comgr {major.value}.{minor.value} ({path})"
        if major.value not in _ENUMS:
            raise BuildError(f"{self._name} is not supported; name one of major version 2 or 3")
        self._enums = _ENUMS[major.value]
        self._extra_options = ["-mcode-object-version=6"] if target.endswith("-generic") else []
        self._action_info = self._create("action_info")
        isa = f"amdgcn-amd-amdhsa--{target}".encode()
        if self._library.amd_comgr_action_info_set_isa_name(self._action_info, isa):
            raise BuildError(
                f"{self._name} cannot compile for {target}; "
                "name a newer library, or set toolchain.rocke_backend to clang"
            )
        self._call("action_info_set_logging", self._action_info, ctypes.c_bool(True))

    def flavor(self, log: str) -> str:
        """Return the flavor of rocKE's IR that suits the LLVM inside this library."""
        # LLVM keeps state between compiles, so ask for its version in a fork.
        major = run_isolated(self._llvm_major, log, seconds=None)
        advice = "set toolchain.llvm_flavor, beside toolchain.rocke"
        if isinstance(major, Failed):
            raise BuildError(
                f"{self._name} does not say which LLVM it has ({major.cause}); {advice}"
            )
        if major > max(_FLAVORS):
            raise BuildError(
                f"{self._name} has LLVM {major}, but krepro knows rocKE's IR only "
                f"up to LLVM {max(_FLAVORS)}; {advice}"
            )
        return _FLAVORS[max(major, min(_FLAVORS))]

    def compile(self, modules: Sequence[str], options: Sequence[str]) -> bytes:
        """Compile modules of LLVM IR, and return them as one code object."""
        final_actions = [self._enums.to_relocatable, self._enums.to_executable]
        outputs = self._run_on_ir(modules, options, final_actions)
        return self._read_items(outputs, _EXECUTABLE)[0]

    def listing(self, modules: Sequence[str], options: Sequence[str]) -> str:
        """Compile modules of LLVM IR, and return their assembly text."""
        outputs = self._run_on_ir(modules, options, [self._enums.to_assembly])
        return self._read_items(outputs, _SOURCE)[0].decode(errors="replace")

    def _run_on_ir(
        self, modules: Sequence[str], options: Sequence[str], final_actions: list[int]
    ) -> _Handle:
        """Turn the modules into one bitcode module, run more actions on it, and return the outputs."""
        sources = {"kernel.ll": modules[0]}
        for number, module in enumerate(modules[1:]):
            sources[f"companion{number}.ll"] = module
        actions = [_TO_BITCODE]
        if len(modules) > 1:
            actions.append(self._enums.link_bitcode)
        return self._run([*actions, *final_actions], self._enums.llvm_ir, sources, options)

    def _llvm_major(self) -> int:
        """Return the major version of the LLVM inside this library.

        AMD links LLVM statically and hides its symbols, so only the preprocessor can tell us.
        """
        sources = {"version.cl": "llvm_major __clang_major__\n"}
        outputs = self._run([_PREPROCESS], _OPENCL, sources, ["-nogpulib"])
        version = re.search(rb"llvm_major (\d+)", b"".join(self._read_items(outputs, _SOURCE)))
        if version is None:
            raise BuildError("it defines no __clang_major__")
        return int(version[1])

    def _run(
        self, actions: list[int], language: int, sources: dict[str, str], options: Sequence[str]
    ) -> _Handle:
        """Run a chain of actions, each on the outputs of the previous one. Return the last outputs."""
        self._call("action_info_set_language", self._action_info, language)
        flags = [option.encode() for option in (*options, *self._extra_options)]
        array = (ctypes.c_char_p * len(flags))(*flags)
        self._call(
            "action_info_set_option_list", self._action_info, array, ctypes.c_size_t(len(flags))
        )
        inputs = self._create("data_set")
        for name, text in sources.items():
            source = self._create("data", _SOURCE)
            content = text.encode()
            self._call("set_data", source, ctypes.c_size_t(len(content)), content)
            self._call("set_data_name", source, name.encode())
            self._call("data_set_add", inputs, source)
        for action in actions:
            outputs = self._create("data_set")
            status = self._library.amd_comgr_do_action(action, self._action_info, inputs, outputs)
            for log in self._read_items(outputs, _LOG):
                sys.stderr.write(log.decode(errors="replace"))
            if status:
                raise BuildError(f"comgr's action {action} failed with status {status}")
            inputs = outputs
        return inputs

    def _read_items(self, data_set: _Handle, kind: int) -> list[bytes]:
        """Return the content of each item of one kind in a data set."""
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
        """Create one of comgr's objects. It is never released, since the process ends soon."""
        handle = _Handle()
        self._call(f"create_{what}", *arguments, ctypes.byref(handle))
        return handle

    def _call(self, name: str, *arguments: Any) -> None:
        """Call `amd_comgr_<name>`, and raise BuildError if it fails."""
        if status := getattr(self._library, f"amd_comgr_{name}")(*arguments):
            raise BuildError(f"amd_comgr_{name} failed with status {status}")


def _load(path: str) -> ctypes.CDLL:
    """Load a comgr library, and check that the file itself defines comgr's functions."""
    try:
        library = ctypes.CDLL(path)
        entry = library.amd_comgr_get_version
    except (OSError, AttributeError) as error:
        raise BuildError(f"{path} does not load as comgr: {error}") from None
    # A symbol can also come from one of the library's dependencies, which its digest does not cover.
    info = _SymbolInfo()
    ctypes.CDLL(None).dladdr(ctypes.cast(entry, ctypes.c_void_p), ctypes.byref(info))
    if os.path.realpath(info.file) != os.fsencode(os.path.realpath(path)):
        raise BuildError(
            f"{path} only leads to {os.fsdecode(info.file)}; name that library, with its digest"
        )
    return library
