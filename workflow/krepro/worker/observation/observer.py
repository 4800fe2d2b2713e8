"""The server's side: take note of each held call, and answer it or let it go ahead."""

import errno
import os
import re
import select
import socket
import struct
import tempfile
from collections.abc import Collection
from dataclasses import replace

from krepro.worker.observation import calls, seccomp, semaphores, watch
from krepro.worker.observation.area import SITE_PACKAGES, Area, Elsewhere
from krepro.worker.observation.calls import Operand, Use
from krepro.worker.observation.host import Host, is_always_visible
from krepro.worker.observation.listing import answer_listing
from krepro.worker.observation.machine import Machine
from krepro.worker.observation.metadata import Metadata
from krepro.worker.observation.notebook import Detail, Notebook
from krepro.worker.observation.seccomp import Call, Listener
from krepro.worker.observation.watch import Blind, Observed, Watch

_THROUGH_ITSELF = re.compile(r"/(?:proc/(?:self|thread-self)|dev(?=/fd))(/(?:cwd|root|fd/\d+)/.*)")
_INTERPRETER = re.compile(rb"#!\s*(\S+)")
# The caller passed a bad address or descriptor, so its call is about to fail in any case.
_CALLERS_FAULTS = (errno.EIO, errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.EINVAL)


class Observer:
    """Watches one group's processes. It is made before the fork.

    The child calls `attach`, and the parent `serve_until`.
    """

    def __init__(
        self, area: Area, unhashed_packages: Collection[str], *, hides_the_host: bool
    ) -> None:
        self._area = area
        self._hides_the_host = hides_the_host
        self._notebook = self._new_notebook()
        self._host = Host(is_hidden=hides_the_host)
        self._machine = Machine()
        self._metadata = Metadata()
        self._semaphores = semaphores.Semaphores()
        self._unhashed = {f"{SITE_PACKAGES}/{name}/": name for name in unhashed_packages}
        self._used_packages: set[str] = set()
        self._announced: dict[int, Detail] = {}  # how each thread is about to open a file
        self._starting: set[int] = set()  # processes that have just run a new program
        self._objects_begun = 0
        self._has_made_links = False
        self._parents_end, self._childs_end = socket.socketpair()
        self._report, name = tempfile.mkstemp()
        os.unlink(name)

    def attach(self, own_folders: list[str], *, is_wanted: bool) -> Watch:
        """`own_folders` stand in for the inputs, should the system not allow observing."""
        self._parents_end.close()
        try:
            with self._childs_end:
                if not is_wanted:
                    return Blind(self._area, own_folders, "observing was switched off")
                listener = seccomp.install_filter()
                socket.send_fds(self._childs_end, [b"."], [listener])
                os.close(listener)
        except OSError as error:
            return Blind(self._area, own_folders, f"seccomp was refused ({error.strerror})")
        if not os.access(watch.ATTACH, os.F_OK):
            return Blind(self._area, own_folders, "one process may not read another's memory here")
        return Observed(self._report)

    def serve_until(self, readable: int) -> None:
        self._childs_end.close()
        with self._parents_end:
            fds = socket.recv_fds(self._parents_end, 1, 1)[1]
        try:
            if fds:
                self._serve(Listener(fds[0]), readable)
        finally:
            self._semaphores.close()
            for fd in (*fds, self._report):
                os.close(fd)

    def _new_notebook(self) -> Notebook:
        return Notebook(self._area, hides_odd_names=self._hides_the_host)

    def _serve(self, listener: Listener, readable: int) -> None:
        events = select.poll()
        events.register(listener.fd, select.POLLIN)
        events.register(readable, select.POLLIN)
        while events.poll() == [(listener.fd, select.POLLIN)]:
            call = listener.receive()
            if call is None:
                continue
            result = None
            try:
                result = self._answer(listener, call)
            except OverflowError:
                pass  # no address that a call could use
            except OSError as error:
                if error.errno not in _CALLERS_FAULTS and listener.is_waiting(call):
                    self._notebook.blindness = f"one of its calls could not be followed ({error})"
            listener.answer(call, result)

    def _answer(self, listener: Listener, call: Call) -> int | None:
        """Return the call's result, or None if the system is to give it."""
        if call.number is None:
            self._notebook.blindness = "it ran a program of another instruction set"
            return None
        if call.process in self._starting:
            self._starting.remove(call.process)
            self._machine.take_over_the_vdso(call)
        if call.number == calls.FUTEX:
            self._machine.move_the_deadline(call)
            return None
        if call.number in calls.ABOUT_THE_MACHINE:
            return self._machine.answer(call) if self._hides_the_host else None
        if call.number in (calls.GETDENTS, calls.GETDENTS64):
            return self._answer_listing(listener, call)

        operands = calls.OPERANDS.get(call.number, ())
        paths = [_path_of(call, operand) for operand in operands]
        if not any(paths):
            return self._answer_for_an_open_file(call)
        if paths[0].startswith(watch.MESSAGES):
            return self._take_message(call, paths[0])
        if semaphores.is_shared_memory(paths[0]):
            return self._semaphores.answer(listener, call, paths)
        return self._answer_for_paths(call, operands, paths)

    def _answer_for_paths(
        self, call: Call, operands: tuple[Operand, ...], paths: list[str]
    ) -> int | None:
        self._has_made_links |= call.number in calls.MAKE_A_LINK
        for operand, path in zip(operands, paths, strict=True):
            use = _use_of(call, operand)
            if use is Use.RUN and self._hides_the_host:
                self._starting.add(call.process)
            needed = [path, *_interpreter_of(call, path)] if use is Use.RUN else [path]
            if not all(self._may_use(call, each, use) for each in needed if each):
                return -errno.ENOENT
        if call.number in calls.RENAME:
            self._host.note_rename(*paths)
        if operands[0].use is Use.LOOK and self._has_fixed_metadata(paths[0]):
            return self._metadata.answer(call, paths[0])
        return None

    def _may_use(self, call: Call, path: str, use: Use) -> bool:
        """Note what a call does to one path, and return whether it may go ahead."""
        area = self._area
        detail = self._announced.pop(call.process, None) or _detail_of(call)
        if use is Use.READ and path.endswith(".py") and not _is_python(call):
            detail = Detail.AS_BYTES
        self._used_packages.update(
            name for folder, name in self._unhashed.items() if path.startswith(folder)
        )
        # A link in the scratch folder could lead into the workspace.
        if area.is_plainly_the_toolchains(path) and not self._has_made_links:
            return True
        if area.is_on_the_way(path) or is_always_visible(path):
            return True
        if area.is_on_the_search_path(path) and call.is_the_dynamic_loaders():
            return True
        answer = self._notebook.note(path, use, detail)
        if answer is not Elsewhere.HOST:
            return bool(answer)
        if call.is_the_dynamic_loaders() or area.is_on_the_way(os.path.realpath(path)):
            return True
        return self._host.may_use(path, use)

    def _has_fixed_metadata(self, path: str) -> bool:
        area = self._area
        if not self._hides_the_host or area.is_plainly_the_toolchains(path):
            return False
        if area.is_on_the_way(path):
            return True
        return area.locate(path) not in (Elsewhere.TOOLCHAIN, Elsewhere.HOST)

    def _answer_for_an_open_file(self, call: Call) -> int | None:
        if call.number != calls.FSTAT and call.number not in calls.ASK_FOR_STATUS:
            return None
        path = call.place(call.fd(0))
        if path.startswith("/") and os.path.lexists(path) and self._has_fixed_metadata(path):
            return self._metadata.answer(call, path)
        return None

    def _answer_listing(self, listener: Listener, call: Call) -> int | None:
        folder = call.place(call.fd(0))
        if self._area.is_plainly_the_toolchains(folder):
            return None
        match self._area.locate(folder):
            case Elsewhere.TOOLCHAIN:
                names = None
            case Elsewhere.LIBRARY:
                names = self._area.library_listing(folder) if self._hides_the_host else None
            case Elsewhere.HOST:
                names = self._host.listing(folder)
            case route:
                names = self._notebook.note_listing(route)
        if names is None:
            return None
        if call.number == calls.GETDENTS:
            return -errno.ENOSYS  # no C library has used this form for years
        try:
            return answer_listing(listener, call, folder, names)
        except OSError as error:
            self._notebook.blindness = f"a folder could not be listed for it ({error})"
            return None

    def _take_message(self, call: Call, message: str) -> int:
        if message == watch.ATTACH:
            if self._hides_the_host:
                self._machine.take_over_the_vdso(call)
        elif message == watch.CLOSE_NOTEBOOK:
            self._close_the_stretch()
        elif message in (watch.OPENS_TEXT, watch.OPENS_BYTES):
            is_text = message == watch.OPENS_TEXT
            self._announced[call.process] = Detail.AS_TEXT if is_text else Detail.AS_BYTES
        elif message.startswith(watch.EXISTS_ON_THE_HOST):
            exists = os.path.exists(message.removeprefix(watch.EXISTS_ON_THE_HOST))
            return 0 if exists else -errno.ENOENT
        elif message.startswith(watch.BEGIN_THE_IMPORT):
            self._machine.begin(message)
        elif message.startswith(watch.BEGIN_AN_OBJECT):
            self._machine.begin(message)
            self._metadata.begin_an_object()
            if self._objects_begun:
                self._host.forget()
            self._objects_begun += 1
        else:
            self._notebook.note_import(message.removeprefix(watch.NOTE_IMPORT))
        return 0

    def _close_the_stretch(self) -> None:
        notebook, self._notebook = self._notebook, self._new_notebook()
        seen = replace(
            self._host.added_to(notebook.close()),
            packages=frozenset(self._used_packages),
            has_tried_the_network=self._machine.has_refused_the_network,
        )
        self._machine.has_refused_the_network = False
        watch.write_report(self._report, seen)


def _path_of(call: Call, operand: Operand) -> str:
    """Return an operand as an absolute path. It is empty if the call means an open file."""
    path = call.text(operand.path)
    if path and not path.startswith("/"):
        start = seccomp.AT_CWD if operand.start is None else call.fd(operand.start)
        path = f"{call.place(start)}/{path}"
    if through := _THROUGH_ITSELF.match(path):
        return f"/proc/{call.process}{through[1]}"
    return path


def _use_of(call: Call, operand: Operand) -> Use:
    if operand.use is Use.OPEN:
        return calls.use_of_open(call.arguments[operand.path + 1])
    if operand.use is Use.OPEN_HOW:
        (flags,) = struct.unpack("Q", call.read(call.arguments[operand.path + 1], 8))
        return calls.use_of_open(flags)
    return operand.use


def _detail_of(call: Call) -> Detail | None:
    if call.number in calls.ASK_FOR_STATUS:
        return Detail.SIZE
    return Detail.TARGET if call.number in calls.READ_A_LINK else None


def _is_python(call: Call) -> bool:
    return os.path.samefile(f"/proc/{call.process}/exe", "/proc/self/exe")


def _interpreter_of(call: Call, program: str) -> list[str]:
    """Return the program of a script's `#!` line, which Linux opens with no call that is seen."""
    if not os.path.isfile(program):
        return []
    with open(program, "rb") as file:
        named = _INTERPRETER.match(file.read(256))
    return [os.path.join(call.place(seccomp.AT_CWD), os.fsdecode(named[1]))] if named else []
