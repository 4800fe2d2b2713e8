"""Validate one hipDNN descriptor file against the rules of hipDNN's loader.

The loader drops a file that breaks a rule, and logs nothing by default, so a bad descriptor just
looks like a missing engine. Where versions of the loader differ, a file passes here if any of them
accepts it; `descriptor_loaders.py` says which of them do.
"""

import marshal
import re
from collections.abc import Callable, Mapping
from typing import Any

from krepro.common import Json
from krepro.errors import FormatError
from krepro.formats import json_text

KINDS = ("kmd", "uhd", "ued", "umd", "udd", "kdp", "ukd")
ENGINE_NAME = re.compile(r"[A-Za-z0-9_.-]+:[A-Za-z0-9_.-]+")
HEURISTIC_ROLES = ("sort_kernel_catalog", "predict_engine", "predict_applicable_kernels")

MODEL_ADAPTERS = ("tree_data", "table", "linear_data", "mlp_data", "custom_library")
SOURCE_KINDS = ("embedded_source", "hip", "rocke")  # for kernels that have no object yet

Check = Callable[[Any], object]  # For a bad value, a check returns false or raises FormatError.


def _matches(pattern: str | re.Pattern[str]) -> Check:
    """Return a check for a string that matches a pattern in full."""
    match = re.compile(pattern).fullmatch
    return lambda value: type(value) is str and match(value)


def _one_of(*words: str) -> Check:
    return lambda value: value in words


def _list_of(check: Check, *, distinct: bool = False) -> Check:
    """Return a check for a list whose items all pass `check`."""

    def check_list(value: Any) -> bool:
        if type(value) is not list or not all(map(check, value)):
            return False
        return not distinct or len(set(value)) == len(value)

    return check_list


def _mapping_of(required: Mapping[str, Check], **optional: Check) -> Check:
    """Return a check for a mapping with these required and optional keys, and their values."""
    checks = {**required, **optional}

    def check_mapping(value: Any) -> bool:
        if type(value) is not dict:
            return False
        for key, item in value.items():
            if key in checks:
                if not checks[key](item):
                    raise FormatError(f"has a bad {key!r}: {str(item)[:80]}")
            elif not is_extension(key):
                raise FormatError(f"has the unknown key {key!r}")
        if not required.keys() <= value.keys():
            raise FormatError(f"lacks the key {min(required.keys() - value.keys())!r}")
        return True

    return check_mapping


def is_extension(key: str) -> bool:
    """Return whether a key is an extension, which the loader ignores."""
    return key == "provenance" or key.startswith(("x-", "_"))


class _CachedCheck:
    """A check that remembers the last value that passed, and does not check it again.

    This saves time on a long value that a pack repeats in every kernel.
    """

    def __init__(self, check: Check) -> None:
        self._check = check
        self._last_passed = b""

    def __call__(self, value: Any) -> bool:
        serialized = marshal.dumps(value, 2)  # Unlike `==`, this tells 8 from 8.0.
        if serialized == self._last_passed:
            return True
        if not self._check(value):
            return False
        self._last_passed = serialized
        return True


def _is_text(value: Any) -> bool:
    """Return whether a value is a string that is not empty."""
    return type(value) is str and value != ""


def _is_int64(value: Any) -> bool:
    return type(value) is int and -(1 << 63) <= value < 1 << 63


def _is_uint32(value: Any) -> bool:
    return type(value) is int and 0 <= value < 1 << 32


def _is_mapping(value: Any) -> bool:
    return type(value) is dict


_INT_LIST = _list_of(_is_int64)
FIELD_TYPES: dict[str, Check] = {
    "bool": lambda value: type(value) is bool,
    "int": _is_int64,
    "float": lambda value: type(value) is float or _is_int64(value),
    "string": lambda value: type(value) is str,
    "int_list": _INT_LIST,
}


def _is_metadata_value(value: Any) -> bool:
    return type(value) in (str, bool, float) or _is_int64(value) or bool(_INT_LIST(value))


_UUID = _matches(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_REVISION = _matches(r"\d{1,9}\.\d{1,9}")
_ARCHES = _list_of(_matches(r"gfx[a-z0-9_-]+"), distinct=True)
_DISTINCT_NAMES = _list_of(_is_text, distinct=True)
_FIELD = _mapping_of(
    {"name": _is_text, "type": _one_of(*FIELD_TYPES)},
    default_value=_is_metadata_value,
)
# Every descriptor has these three keys. Its kind decides which versions the loader accepts.
_KEYS_1_0 = {"version": _matches(r"0{0,8}1\.0{1,9}"), "id": _UUID, "name": _is_text}
_KEYS_UP_TO_1_1 = _KEYS_1_0 | {"version": _matches(r"0{0,8}1\.0{0,8}[01]")}
_KEYS_UP_TO_1_2 = _KEYS_1_0 | {"version": _matches(r"0{0,8}1\.0{0,8}[012]")}
_SHA256 = _matches("[0-9a-f]{64}")
_ARGUMENT = _mapping_of({"kind": _is_text, "size": _is_uint32, "offset": _is_uint32}, name=_is_text)
_KPACK_SOURCE = _mapping_of(
    {
        "kind": _one_of("kpack"),
        "library": _is_text,
        "toc_key": _is_text,
        "symbol": _is_text,
        "sha256": _SHA256,
        "signature": _CachedCheck(_list_of(_ARGUMENT)),
    },
    identity=_SHA256,
)
_HSACO_SOURCE = _mapping_of({"kind": _one_of("hsaco"), "file": _is_text, "symbol": _is_text})
_EMBEDDED_SOURCE = _mapping_of({"kind": _is_text, "source_file": _is_text, "entry_point": _is_text})
_NATIVE_UHD = _mapping_of(
    _KEYS_UP_TO_1_1 | {"kind": _one_of("native", "model"), "payload": _is_text}
)
_SCORE = _mapping_of(
    {}, metric=_one_of("tflops", "time"), calibrated=FIELD_TYPES["bool"], transform=_is_text
)
_OBJECTIVE = _one_of("max", "min")


def _adapter_uhd(required: Mapping[str, Check]) -> Check:
    """Return a check for a scorer with an `adapter`. A trained model's keys are not checked."""
    return _mapping_of(
        {**_KEYS_UP_TO_1_2, "adapter": _is_text, **required},
        objective=_OBJECTIVE,
        score=_SCORE,
        features_signature=lambda value: type(value) is list,
        features_hash=_is_text,
        categorical_encoding=_is_mapping,
        trained_against=_is_mapping,
        codegen_revision=lambda _: True,
    )


_ADAPTER_UHDS = {
    "native": _adapter_uhd({"objective": _OBJECTIVE, "native": _mapping_of({"symbol": _is_text})}),
    "static_order": _adapter_uhd({"static_order": _mapping_of({})}),
    **{name: _adapter_uhd({"objective": _OBJECTIVE, name: _is_mapping}) for name in MODEL_ADAPTERS},
}


def _check_field(value: Any) -> object:
    """Check one field of a metadata schema, including the type of its default value."""
    if not _FIELD(value):
        return False
    check_type = FIELD_TYPES[value["type"]]
    return "default_value" not in value or check_type(value["default_value"])


def _check_packed_source(value: Any) -> object:
    """Check the `kernel_source` of a packed descriptor."""
    if not _is_mapping(value) or value.get("kind") not in ("kpack", "embedded_source"):
        raise FormatError("has a kernel_source that is neither `kpack` nor `embedded_source`")
    if value["kind"] == "kpack":
        return _KPACK_SOURCE(value)
    return _EMBEDDED_SOURCE(value)


def _check_authored_source(value: Any) -> object:
    """Check the `kernel_source` of an authored descriptor."""
    if not _is_mapping(value) or value.get("kind") not in ("hsaco", *SOURCE_KINDS):
        raise FormatError("has a kernel_source that is not of an authored kind, such as `hsaco`")
    return value["kind"] != "hsaco" or _HSACO_SOURCE(value)


def _check_role(value: Any) -> bool:
    """Check that a scorer role maps at least one key to an id or a list of ids."""
    if not _is_mapping(value) or not value:
        return False
    return all(_UUID(ids) or _list_of(_UUID)(ids) for ids in value.values())


def _check_uhd(value: Json) -> object:
    """Check a scorer, in either dialect."""
    if "adapter" not in value:
        return _NATIVE_UHD(value)
    if str(value["adapter"]) not in _ADAPTER_UHDS:
        raise FormatError(f"has the adapter {value['adapter']!r}, which krepro cannot check")
    return _ADAPTER_UHDS[value["adapter"]](value)


def _ukd(check_source: Check) -> Check:
    """Return a check for a kernel's descriptor, given the check for its sources."""

    def check_launches(value: Any) -> bool:
        if not _is_mapping(value) or len(value) < 2:
            return False
        return all(map(_LAUNCH_NAME, value)) and all(map(check_source, value.values()))

    check_keys = _mapping_of(
        _KEYS_UP_TO_1_2,
        kernel_source=check_source,
        sources=check_launches,
        metadata=lambda value: _is_mapping(value) and all(map(_is_metadata_value, value.values())),
        priority=_is_int64,
        arch=_ARCHES,
    )

    def check_ukd(value: Any) -> bool:
        if not check_keys(value):
            return False
        if ("kernel_source" in value) == ("sources" in value):
            raise FormatError("needs either the key 'kernel_source' or 'sources'")
        if (
            "sources" in value
            and check_source is _check_packed_source
            and float(value["version"]) == 1
        ):
            raise FormatError("has 'sources', which needs version 1.1")
        return True

    return check_ukd


def _kdp(check_ukd: Check) -> Check:
    """Return a check for a pack, given the check for the kernels inside it."""
    return _mapping_of(
        _KEYS_UP_TO_1_2
        | {
            "engine": _UUID,
            "dispatch": _UUID,
            "matchers": _list_of(_UUID),
            "kernelDescriptors": _list_of(lambda item: _UUID(item) or check_ukd(item)),
        },
        arch=_ARCHES,
        slot=_is_text,
    )


def _check_graph_match(value: Any) -> object:
    """Check that a `graph_match` has a native symbol or a list of nodes, but not both.

    The nodes themselves are left for the loader to check.
    """
    check_keys = _mapping_of(
        {}, native=_is_text, nodes=lambda nodes: type(nodes) is list and bool(nodes)
    )
    return check_keys(value) and ("native" in value) != ("nodes" in value)


_LAUNCH_NAME = _matches("[a-z][a-z0-9_]*")
_ROLES = dict.fromkeys(HEURISTIC_ROLES, _check_role)
_SLOT = _mapping_of({"name": _is_text, "metadata": _UUID}, knobs=_DISTINCT_NAMES, **_ROLES)
_PACKED: dict[str, Check] = {
    "kmd": _mapping_of(_KEYS_1_0 | {"fields": _list_of(_check_field)}, revision=_REVISION),
    "umd": _mapping_of(
        _KEYS_1_0 | {"scope": _one_of("graph", "kernel"), "match_symbol": _is_text},
        revision=_REVISION,
    ),
    "udd": _mapping_of(_KEYS_1_0 | {"dispatch_symbol": _is_text}),
    "uhd": _check_uhd,
    "ued": _mapping_of(
        _KEYS_UP_TO_1_1 | {"name": _matches(ENGINE_NAME)},
        metadata=_UUID,
        slots=_list_of(_SLOT),
        shared_workspace=lambda _: True,
        builtin_engine=lambda _: True,
        knobs=_DISTINCT_NAMES,
        graph_match=_check_graph_match,
        sdk_version=_matches(r"\d+\.\d+\.\d+"),
        behavior_notes=_list_of(
            _one_of("runtime_compilation", "supports_graph_capture"), distinct=True
        ),
        numerical_notes=_DISTINCT_NAMES,
        revision=_REVISION,
        heuristic=_UUID,
        **_ROLES,
    ),
    "kdp": _kdp(_ukd(_check_packed_source)),
    "ukd": _ukd(_check_packed_source),
}
_AUTHORED = _PACKED | {
    "kdp": _kdp(_ukd(_check_authored_source)),
    "ukd": _ukd(_check_authored_source),
}


def kind_of(file_name: str) -> str | None:
    """Return the kind of descriptor that a file's name implies, or None if the loader skips it."""
    stem, _, kind = file_name.rpartition("/")[2].removesuffix(".json").rpartition(".")
    return kind if file_name.endswith(".json") and stem and kind in KINDS else None


def read(content: bytes, kind: str, *, is_authored: bool = False) -> Json:
    """Parse and validate a descriptor file.

    An authored descriptor names an object's file, whereas a packed descriptor names an archive.
    """
    document = json_text.read_object(content) if is_authored else _read_with_comments(content)
    (_AUTHORED if is_authored else _PACKED)[kind](document)
    if kind == "ued":
        if not document.keys() & {"metadata", "slots", "builtin_engine"}:
            raise FormatError("lacks the key 'metadata'")
        if "heuristic" in document and document.keys() & {*HEURISTIC_ROLES}:
            raise FormatError("mixes both heuristic dialects, so every loader rejects it")
    if kind == "kmd" and not _DISTINCT_NAMES([field["name"] for field in document["fields"]]):
        raise FormatError("declares a field twice")
    return document


def _read_with_comments(content: bytes) -> Json:
    """Parse JSON that may have comments, which the loader accepts but upstream's packer refuses."""
    try:
        return json_text.read_object(content, shares_lists=True)
    except FormatError:
        return json_text.read_object(json_text.without_comments(content), shares_lists=True)
