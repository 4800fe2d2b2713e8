"""Confine a process and its children with Landlock. See landlock(7) and <linux/landlock.h>."""

import os
import struct
from collections.abc import Iterable

from krepro.common.linux import forgo_privileges, system_call

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_FOR_THE_VERSION = _PATH_BENEATH = 1
_WRITE_FILE, _REMOVE_AND_MAKE, _REFER, _TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14
_BIND_AND_CONNECT_TCP = _SIGNALS_AND_ABSTRACT_SOCKETS = 3
# The version of Landlock that added each.
_WITH_REFER, _WITH_TRUNCATE, _WITH_TCP, _WITH_SCOPES = 2, 3, 4, 6


def shortfall() -> str | None:
    """What `confine` cannot forbid on this system."""
    version = _version()
    if version == 0:
        return "this system has no Landlock, so nothing confined it"
    if version < _WITH_TRUNCATE:
        return "this Linux's Landlock cannot stop it from using TCP, or from emptying a file"
    return "this Linux's Landlock cannot stop it from using TCP" if version < _WITH_TCP else None


def confine(writable: Iterable[str]) -> None:
    """Forbid TCP, and all writes but those below these folders, as far as the system can."""
    version = _version()
    if version == 0:
        return
    to_files = _WRITE_FILE | (_TRUNCATE if version >= _WITH_TRUNCATE else 0)
    to_folders = to_files | _REMOVE_AND_MAKE | (_REFER if version >= _WITH_REFER else 0)
    handled = struct.pack(
        "QQQ",
        to_folders,
        _BIND_AND_CONNECT_TCP if version >= _WITH_TCP else 0,
        _SIGNALS_AND_ABSTRACT_SOCKETS if version >= _WITH_SCOPES else 0,
    )
    rules = system_call(_CREATE_RULESET, handled, len(handled), 0)
    for path, rights in {os.devnull: to_files, **dict.fromkeys(writable, to_folders)}.items():
        place = os.open(path, os.O_PATH)
        system_call(_ADD_RULE, rules, _PATH_BENEATH, struct.pack("=Qi", rights, place), 0)
        os.close(place)
    forgo_privileges()
    system_call(_RESTRICT_SELF, rules, 0)
    os.close(rules)


def _version() -> int:
    try:
        return system_call(_CREATE_RULESET, 0, 0, _ASK_FOR_THE_VERSION)
    except OSError:
        return 0
