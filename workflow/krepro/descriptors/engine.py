"""Derive the descriptors that an op's targets share: engine, schema, matcher, dispatcher, scorer."""

from dataclasses import replace

from krepro.common import Json
from krepro.descriptors.ids import Naming
from krepro.errors import FormatError, KreproError
from krepro.formats import descriptor_rules, json_text
from krepro.formats.descriptor_loaders import CUSTOM, LOADERS, features_of
from krepro.model.op import Op
from krepro.model.shipping import Derived


def shared_descriptors(
    op: Op, form: Derived, naming: Naming, types: dict[str, str]
) -> dict[str, Json]:
    """Return the op's shared descriptors by kind, with the keys that op.yaml sets for them."""
    title = f"{op.producer.name} {op.name}"
    symbols = op.engine.symbols
    bodies: dict[str, Json] = {
        "kmd": {"name": f"{title} variant fields", "fields": _schema_fields(op, types)},
        "udd": {"name": f"{title} dispatch", "dispatch_symbol": f"{symbols}.dispatch"},
        "umd": {
            "name": f"{title}: kernel variant fits the graph",
            "scope": "kernel",
            "match_symbol": f"{symbols}.kernel_match",
        },
    }
    if form.heuristics != "portable":
        bodies["uhd"] = {"name": f"{title} selector", **_scorer_body(form, f"{symbols}.score")}
    elif "uhd" in form.keys:
        raise _scorer_would_not_ship(op, form, naming)
    bodies["ued"] = _engine_body(op, form, naming)

    descriptors = {}
    for kind, body in bodies.items():
        derived = {"version": "1.0", "id": naming.shared_id(kind), **body}
        descriptors[kind] = apply_overrides(derived, form.keys.get(kind, {}))
        if kind in form.keys:
            require_loadable(op, kind, descriptors[kind])
    return descriptors


def _scorer_would_not_ship(op: Op, form: Derived, naming: Naming) -> KreproError:
    """Return the error for a scorer in an op that binds none, with the settings that would bind it."""
    keys = form.keys["uhd"]
    dialect = "a" if keys.keys() & {"kind", "payload"} else "b"
    body = _scorer_body(replace(form, heuristics=dialect), op.engine.symbols)
    derived = {"version": "1.0", "id": naming.shared_id("uhd"), "name": op.name, **body}
    scorer = apply_overrides(derived, keys)
    require_loadable(op, "uhd", scorer)
    used = features_of(scorer)
    fitting = (one.name for one in LOADERS if one.dialect == dialect and used <= one.features)
    return KreproError(
        f"{op.file}: descriptors.uhd needs a dialect, or no scorer would ship; if your provider "
        f"reads it, set `heuristics: {dialect}` beside it and `provider: {next(fitting, CUSTOM.name)}` "
        "in params.yaml; otherwise remove descriptors.uhd"
    )


def apply_overrides(derived: Json, overrides: Json) -> Json:
    """Return a derived descriptor with op.yaml's overrides. A null value removes its key."""
    return {key: value for key, value in (derived | overrides).items() if value is not None}


def require_loadable(op: Op, kind: str, body: Json) -> None:
    """Refuse a descriptor that op.yaml's overrides have made unacceptable to the loader."""
    try:
        descriptor_rules.read(json_text.compact(body), kind, is_authored=True)
    except FormatError as error:
        raise KreproError(
            f"{op.file}: with descriptors.{kind}, that descriptor {error}; correct it"
        ) from None


def _schema_fields(op: Op, types: dict[str, str]) -> list[Json]:
    fields = []
    for name, kind in types.items():
        field = {"name": name, "type": kind}
        if name in op.engine.defaults:
            field["default_value"] = op.engine.defaults[name]
        fields.append(field)
    return fields


def _scorer_body(form: Derived, symbol: str) -> Json:
    if form.heuristics == "a":
        return {"kind": "native", "payload": symbol}
    if form.keys.get("uhd", {}).get("adapter", "native") != "native":
        return {"objective": "max"}
    return {"adapter": "native", "objective": "max", "native": {"symbol": symbol}}


def _engine_body(op: Op, form: Derived, naming: Naming) -> Json:
    engine = op.engine
    ued = {
        "name": engine.name,
        "metadata": naming.shared_id("kmd"),
        "knobs": list(engine.knobs),
        "graph_match": {"native": f"{engine.symbols}.graph_match"},
    }
    if engine.sdk_version:
        ued["sdk_version"] = engine.sdk_version
    if form.heuristics == "a":
        ued["heuristic"] = naming.shared_id("uhd")
    elif form.heuristics == "b":
        ued["sort_kernel_catalog"] = {"default": naming.shared_id("uhd")}
    return ued
