"""Generate the reference of commands, keys, finding codes and lint's rules from the code.

`python -m manual.reference` rewrites the pages. They are committed, so that they can be read in the
repository, and a test fails if they are out of date.
"""

import argparse
import itertools
import re
from pathlib import Path

from krepro.cli import shared_flags
from krepro.cli.parser import all_parsers, build_parser
from krepro.isa.errata import ERRATA
from krepro.isa.hazards import hazard_rules
from krepro.model.finding import Code
from krepro.model.schema import published

FOLDER = Path(__file__).parents[1] / "docs/reference"
# A processor for each set of hazards, by the set's name.
_PROCESSORS = {
    "gfx90a": "gfx90a",
    "gfx942": "gfx942",
    "gfx950": "gfx950",
    "gfx11.0": "gfx1100",
    "gfx11.5 and gfx11.7": "gfx1150",
    "gfx12.0": "gfx1200",
    "gfx1250": "gfx1250",
}


def pages():
    """Return the text of each generated page, by its file name."""
    return {
        "commands.md": _page("Commands", "workflow/krepro/cli/", _commands()),
        "keys.md": _page("Keys", "workflow/krepro/model/schemas/", _keys()),
        "findings.md": _page("Finding codes", "workflow/krepro/model/finding.py", _findings()),
        "lint-rules.md": _page("Hazards and errata", "workflow/krepro/isa/", _lint_rules()),
    }


def _page(title, source, lines):
    note = f"<!-- `make docs` generates this page from {source}. Edit that, not this. -->"
    return "\n".join([f"# {title}", "", note, *lines, ""])


def _table(header, rows):
    lines = ["", _row(header), "|" + "---|" * len(header)]
    return lines + [_row(cells) for cells in rows]


def _row(cells):
    return "| " + " | ".join(map(_escaped, cells)) + " |"


def _escaped(text):
    """Return a cell's text with what Markdown would interpret escaped, except in code spans."""
    parts = re.split(r"(`[^`]*`)", text.replace("|", "\\|"))
    parts[::2] = [part.replace("<", "&lt;").replace("*", "\\*") for part in parts[::2]]
    return "".join(parts)


def _commands():
    filters = argparse.ArgumentParser(add_help=False)
    shared_flags.add_filters(filters)
    filter_rows = _argument_rows(filters)
    lines = [
        "",
        "`krepro COMMAND --help` prints the same. `krepro --log FILE COMMAND` also writes the output to a",
        "file. [At the terminal](terminal.md) has the exit codes, and [Workspaces](workspace.md) has the",
        "`snakemake` commands.",
        "",
        "## Filters",
        "",
        "Many commands take these flags. Separate several names by commas.",
        *_table(("Flag", "Selects"), filter_rows),
    ]
    for parser in all_parsers(build_parser()):
        if not (parser.get_default("handler") and parser.epilog):
            continue  # a group of commands, or an internal one
        rows = _argument_rows(parser)
        summary = f"{parser.description[0].upper()}{parser.description[1:]}."
        if set(filter_rows) <= set(rows):
            rows = [row for row in rows if row not in filter_rows]
            summary += " It takes the [filters](#filters)."
        example = parser.epilog.partition("$ ")[2]
        lines += ["", f"## {parser.prog}", "", summary.replace("<", "&lt;")]
        lines += ["", "```sh", example, "```"]
        if rows:
            lines += _table(("Argument", "Meaning"), rows)
    return lines


def _argument_rows(parser):
    return [
        (f"`{_usage(action)}`", action.help) for action in parser._actions if action.dest != "help"
    ]


def _usage(action):
    """Return an argument as it is typed, such as `-j, --jobs N` or `[FILE...]`."""
    value = "|".join(action.choices) if action.choices else action.metavar or action.dest.upper()
    if not action.option_strings:
        return {"?": f"[{value}]", "*": f"[{value}...]"}.get(action.nargs, value)
    flags = ", ".join(action.option_strings)
    return flags if action.nargs == 0 else f"{flags} {value}"


def _keys():
    lines = [
        "",
        "These are all the keys of `op.yaml` and `params.yaml`. A dot stands for nesting, `[]` for the items",
        "of a list, and `*` for any name. [Writing an op](ops.md) shows a whole file. `krepro schema op` and",
        "`krepro schema params` print the same as JSON Schemas, for editors.",
    ]
    for name in ("op", "params"):
        schema = published(name)
        rows = dict(_key_rows(schema, schema, ""))
        lines += ["", f"## {name}.yaml", *_table(("Key", "Meaning"), rows.items())]
    return lines


def _key_rows(root, node, path):
    """Yield each key below a node of a JSON Schema, with its description."""
    node = _resolved(root, node)
    for key, child in node.get("properties", {}).items():
        child = _resolved(root, child)
        child_path = f"{path}.{key}".removeprefix(".")
        yield f"`{child_path}`", child["description"] + _choices(child)
        if child_path != "defaults":  # it has the keys of `instances[]`
            yield from _key_rows(root, child, child_path)
    for keyword, suffix in (("items", "[]"), ("additionalProperties", ".*")):
        if isinstance(node.get(keyword), dict):
            yield from _key_rows(root, node[keyword], path + suffix)
    for alternative in node.get("anyOf", ()):
        yield from _key_rows(root, alternative, path)


def _resolved(root, node):
    if "$ref" not in node:
        return node
    target = root["$defs"][node["$ref"].rpartition("/")[2]]
    return _resolved(root, target) | {key: node[key] for key in node if key != "$ref"}


def _choices(node):
    values = node.get("enum", ())
    if all(str(value) in node["description"] for value in values):
        return ""
    return " One of " + ", ".join(f"`{value}`" for value in values) + "."


def _findings():
    lines = [
        "",
        "A finding is a problem that a check reports. It has a stable code, a path, and a repair to run from",
        "the workspace's root. All commands use the same codes. An error makes the exit code 1,",
        "and a warning leaves it unchanged. The table has the usual repair; a finding prints its own.",
    ]
    for group, codes in itertools.groupby(Code, key=lambda code: code.group):
        rows = [(f"`{code}`", code.meaning, code.remedy) for code in codes]
        lines += ["", f"## {group}", *_table(("Code", "Meaning", "Usual repair"), rows)]
    return lines


def _lint_rules():
    # A rule whose figure differs between processors has a record for each figure.
    hazards = {}
    for title, processor in _PROCESSORS.items():
        for rule in hazard_rules((processor,)):
            _, needs = hazards.setdefault(rule.name, (rule, {}))
            titles = needs.setdefault(_need_of(rule), [])
            if title not in titles:
                titles.append(title)
    hazard_rows = []
    for rule, needs in hazards.values():
        parts = [f"{', '.join(titles)}{need}" for need, titles in needs.items()]
        hazard_rows.append((f"`{rule.name}`", rule.summary, "; ".join(parts), rule.source))

    errata_rows = [
        (f"`{erratum.name}`", erratum.summary, ", ".join(erratum.processors), erratum.source)
        for erratum in ERRATA
    ]
    return [
        "",
        "[Lint](lint.md) applies these rules. A generic target has the rules of all its processors.",
        "",
        "## Hazards",
        "",
        "Any instruction is one wait state, and `s_nop N` is N + 1.",
        "An MFMA's wait states depend on its passes, and [a WMMA's gap](lint.md#gfx1250) on its types.",
        "`clause-replay` and `replay-source` do not apply to an object that is built for `xnack-`.",
        *_table(("Rule", "When", "Processors and wait states", "Source"), hazard_rows),
        "",
        "## Errata",
        *_table(("Rule", "What goes wrong", "Processors", "Source"), errata_rows),
    ]


def _need_of(rule):
    wait_states = getattr(rule, "wait_states", None)
    return f": {wait_states}" if isinstance(wait_states, int) else ""


if __name__ == "__main__":
    for file_name, text in pages().items():
        (FOLDER / file_name).write_text(text)
