"""One hipDNN descriptor file, held to the rules by which the loader drops a file.

The loader logs nothing by default, so a descriptor that breaks one just looks like a missing
engine. Where the loader's versions differ, a file passes if one of them reads it.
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
SOURCE_KINDS = ("embedded_source", "hip", "rocke")  # of kernels that have no object yet

Check = Callable[[Any], object]  # false, or FormatError, for a bad value


def _matches(pattern: str | re.Pattern[str]) -> Check:
    match = re.compile(pattern).fullmatch
    return lambda value: type(value) is str and match(value)


def _one_of(*words: str) -> Check:
    return lambda value: value in words


def _list_of(check: Check, *, distinct: bool = False) -> Check:
    def check_list(value: Any) -> bool:
        if type(value) is not list or not all(map(check, value)):
            return False
        return not distinct or len(set(value)) == len(value)

    return check_list


def _mapping_of(required: Mapping[str, Check], **optional: Check) -> Check:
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
    """Whether the loader passes over it."""
    return key == "provenance" or key.startswith(("x-", "_"))


class _Repeated:
    """The check of a long value that a pack repeats in every kernel.

    It remembers the last value that passed, and does not check that one again.
    """

    def __init__(self, check: Check) -> None:
        self._check = check
        self._last_passed = b""

    def __call__(self, value: Any) -> bool:
        spelling = marshal.dumps(value, 2)  # unlike ==, it tells 8 from 8.0
        if spelling == self._last_passed:
            return True
        if not self._check(value):
            return False
        self._last_passed = spelling
        return True


def _text(value: Any) -> bool:
    return type(value) is str and value != ""


def _int64(value: Any) -> bool:
    return type(value) is int and -(1 << 63) <= value < 1 << 63


def _u32(value: Any) -> bool:
    return type(value) is int and 0 <= value < 1 << 32


def _mapping(value: Any) -> bool:
    return type(value) is dict


_INT_LIST = _list_of(_int64)
FIELD_TYPES: dict[str, Check] = {
    "bool": lambda value: type(value) is bool,
    "int": _int64,
    "float": lambda value: type(value) is float or _int64(value),
    "string": lambda value: type(value) is str,
    "int_list": _INT_LIST,
}


def _metadata_value(value: Any) -> bool:
    return type(value) in (str, bool, float) or _int64(value) or bool(_INT_LIST(value))


_UUID = _matches(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_REVISION = _matches(r"\d{1,9}\.\d{1,9}")
_ARCHES = _list_of(_matches(r"gfx[a-z0-9_-]+"), distinct=True)
_WORDS = _list_of(_text, distinct=True)
_COMMON = {"version": _matches(r"0{0,8}1\.0{1,9}"), "id": _UUID, "name": _text}
_FIELD = _mapping_of(
    {"name": _text, "type": _one_of(*FIELD_TYPES)},
    default_value=_metadata_value,
)
_LATER = _COMMON | {"version": _matches(r"0{0,8}1\.0{0,8}[01]")}
_OF_KERNELS = _COMMON | {"version": _matches(r"0{0,8}1\.0{0,8}[012]")}
_SHA256 = _matches("[0-9a-f]{64}")
_ARGUMENT = _mapping_of({"kind": _text, "size": _u32, "offset": _u32}, name=_text)
_KPACK_SOURCE = _mapping_of(
    {
        "kind": _one_of("kpack"),
        "library": _text,
        "toc_key": _text,
        "symbol": _text,
        "sha256": _SHA256,
        "signature": _Repeated(_list_of(_ARGUMENT)),
    },
    identity=_SHA256,
)
_HSACO_SOURCE = _mapping_of({"kind": _one_of("hsaco"), "file": _text, "symbol": _text})
_EMBEDDED_SOURCE = _mapping_of({"kind": _text, "source_file": _text, "entry_point": _text})
_NATIVE_UHD = _mapping_of(_LATER | {"kind": _one_of("native", "model"), "payload": _text})
_SCORE = _mapping_of(
    {"metric": _one_of("tflops", "time")}, calibrated=FIELD_TYPES["bool"], transform=_text
)
_OBJECTIVE = _one_of("max", "min")


def _adapter_uhd(required: Mapping[str, Check]) -> Check:
    """A trained model's own keys are the loader's to judge."""
    return _mapping_of(
        {**_LATER, "adapter": _text, **required},
        objective=_OBJECTIVE,
        score=_SCORE,
        features_signature=lambda value: type(value) is list,
        features_hash=_text,
        categorical_encoding=_mapping,
        trained_against=_mapping,
    )


_ADAPTER_UHDS = {
    "native": _adapter_uhd({"objective": _OBJECTIVE, "native": _mapping_of({"symbol": _text})}),
    "static_order": _adapter_uhd({"static_order": _mapping_of({})}),
    **{name: _adapter_uhd({"objective": _OBJECTIVE, name: _mapping}) for name in MODEL_ADAPTERS},
}


def _field(value: Any) -> object:
    if not _FIELD(value):
        return False
    is_of_its_type = FIELD_TYPES[value["type"]]
    return "default_value" not in value or is_of_its_type(value["default_value"])


def _packed_source(value: Any) -> object:
    if not _mapping(value) or value.get("kind") not in ("kpack", "embedded_source"):
        raise FormatError("has a kernel_source that is neither `kpack` nor `embedded_source`")
    if value["kind"] == "kpack":
        return _KPACK_SOURCE(value)
    return _EMBEDDED_SOURCE(value)


def _authored_source(value: Any) -> object:
    if not _mapping(value) or value.get("kind") not in ("hsaco", *SOURCE_KINDS):
        raise FormatError("has a kernel_source that is not of an authored kind, such as `hsaco`")
    return value["kind"] != "hsaco" or _HSACO_SOURCE(value)


def _role(value: Any) -> bool:
    return (
        _mapping(value)
        and bool(value)
        and all(_UUID(ids) or _list_of(_UUID)(ids) for ids in value.values())
    )


def _uhd(value: Json) -> object:
    if "adapter" not in value:
        return _NATIVE_UHD(value)
    if str(value["adapter"]) not in _ADAPTER_UHDS:
        raise FormatError(f"has the adapter {value['adapter']!r}, which krepro cannot check")
    return _ADAPTER_UHDS[value["adapter"]](value)


def _ukd(source: Check) -> Check:
    def launches(value: Any) -> bool:
        if not _mapping(value) or len(value) < 2:
            return False
        return all(map(_LAUNCH_NAME, value)) and all(map(source, value.values()))

    keys = _mapping_of(
        _OF_KERNELS,
        kernel_source=source,
        sources=launches,
        metadata=lambda value: _mapping(value) and all(map(_metadata_value, value.values())),
        priority=_int64,
        arch=_ARCHES,
    )

    def check(value: Any) -> bool:
        if not keys(value):
            return False
        if ("kernel_source" in value) == ("sources" in value):
            raise FormatError("needs either the key 'kernel_source' or 'sources'")
        if "sources" in value and source is _packed_source and float(value["version"]) == 1:
            raise FormatError("has 'sources', which needs version 1.1")
        return True

    return check


def _kdp(ukd: Check) -> Check:
    return _mapping_of(
        _OF_KERNELS
        | {
            "engine": _UUID,
            "dispatch": _UUID,
            "matchers": _list_of(_UUID),
            "kernelDescriptors": _list_of(lambda item: _UUID(item) or ukd(item)),
        },
        arch=_ARCHES,
        slot=_text,
    )


def _graph_match(value: Any) -> object:
    """A native symbol, or a pattern of nodes, which is the loader's to judge."""
    keys = _mapping_of({}, native=_text, nodes=lambda nodes: type(nodes) is list and bool(nodes))
    return keys(value) and ("native" in value) != ("nodes" in value)


_LAUNCH_NAME = _matches("[a-z][a-z0-9_]*")
_ROLES = dict.fromkeys(HEURISTIC_ROLES, _role)
_SLOT = _mapping_of({"name": _text, "metadata": _UUID}, knobs=_WORDS, **_ROLES)
_PACKED: dict[str, Check] = {
    "kmd": _mapping_of(_COMMON | {"fields": _list_of(_field)}, revision=_REVISION),
    "umd": _mapping_of(
        _COMMON | {"scope": _one_of("graph", "kernel"), "match_symbol": _text}, revision=_REVISION
    ),
    "udd": _mapping_of(_COMMON | {"dispatch_symbol": _text}),
    "uhd": _uhd,
    "ued": _mapping_of(
        _LATER | {"name": _matches(ENGINE_NAME)},
        metadata=_UUID,
        slots=_list_of(_SLOT),
        shared_workspace=lambda _: True,
        builtin_engine=lambda _: True,
        knobs=_WORDS,
        graph_match=_graph_match,
        sdk_version=_matches(r"\d+\.\d+\.\d+"),
        behavior_notes=_list_of(
            _one_of("runtime_compilation", "supports_graph_capture"), distinct=True
        ),
        numerical_notes=_WORDS,
        revision=_REVISION,
        heuristic=_UUID,
        **_ROLES,
    ),
    "kdp": _kdp(_ukd(_packed_source)),
    "ukd": _ukd(_packed_source),
}
_AUTHORED = _PACKED | {"kdp": _kdp(_ukd(_authored_source)), "ukd": _ukd(_authored_source)}


def kind_of(file_name: str) -> str | None:
    """The type that a file's name gives it, or None for a name that the loader passes over."""
    stem, _, kind = file_name.rpartition("/")[2].removesuffix(".json").rpartition(".")
    return kind if file_name.endswith(".json") and stem and kind in KINDS else None


def read(content: bytes, kind: str, *, is_authored: bool = False) -> Json:
    """An authored descriptor names an object's file, where a packed one names an archive."""
    document = json_text.read_object(content) if is_authored else _as_loaded(content)
    (_AUTHORED if is_authored else _PACKED)[kind](document)
    if kind == "ued":
        if not document.keys() & {"metadata", "slots", "builtin_engine"}:
            raise FormatError("lacks the key 'metadata'")
        if "heuristic" in document and document.keys() & {*HEURISTIC_ROLES}:
            raise FormatError("mixes both heuristic dialects, so every loader rejects it")
    if kind == "kmd" and not _WORDS([field["name"] for field in document["fields"]]):
        raise FormatError("declares a field twice")
    return document


def _as_loaded(content: bytes) -> Json:
    """The loader passes over comments, which upstream's packer refuses."""
    try:
        return json_text.read_object(content)
    except FormatError:
        return json_text.read_object(json_text.without_comments(content))
