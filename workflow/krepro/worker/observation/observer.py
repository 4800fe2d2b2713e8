"""The server's side: take note of each held call, and let it go ahead."""

import errno
import os
import re
import select
import socket
import struct
import tempfile

from krepro.worker.observation import calls, seccomp, watch
from krepro.worker.observation.area import Area
from krepro.worker.observation.calls import Operand, Use
from krepro.worker.observation.listing import answer_listing
from krepro.worker.observation.notebook import Notebook, interpreter_of
from krepro.worker.observation.seccomp import Call, Listener
from krepro.worker.observation.watch import Blind, Observed, Watch

_THROUGH_ITSELF = re.compile(r"/(?:proc/(?:self|thread-self)|dev(?=/fd))(/(?:cwd|root|fd/\d+)/.*)")
# The caller passed a bad address or descriptor, so its call is about to fail in any case.
_CALLERS_FAULTS = (errno.EIO, errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.EINVAL)


class Observer:
    """Watches one group's processes. It is made before the fork.

    The child calls `attach`, and the parent `serve_until`.
    """

    def __init__(self, area: Area) -> None:
        self._area = area
        self._notebook = Notebook(area)
        self._parents_end, self._childs_end = socket.socketpair()
        self._report, name = tempfile.mkstemp()
        os.unlink(name)
        self._has_made_links = False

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
        if not os.access(watch.CLOSE_NOTEBOOK, os.F_OK):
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
            for fd in (*fds, self._report):
                os.close(fd)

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
                result = self._note(listener, call)
            except OverflowError:
                pass  # no address that a call could use
            except OSError as error:
                if error.errno not in _CALLERS_FAULTS and listener.is_waiting(call):
                    self._notebook.blindness = f"one of its calls could not be followed ({error})"
            listener.answer(call, result)

    def _note(self, listener: Listener, call: Call) -> int | None:
        """Returns the call's result, if the system is not to give it."""
        if call.number is None:
            self._notebook.blindness = "it ran a program of another instruction set"
            return None
        if call.number in (calls.GETDENTS, calls.GETDENTS64):
            return self._note_listing(listener, call)
        self._has_made_links |= call.number in (calls.SYMLINK, calls.SYMLINKAT)
        for operand in calls.OPERANDS[call.number]:
            path = call.text(operand.path)
            if path.startswith(watch.MESSAGES):
                return self._take_message(path)
            if path and not self._note_path(call, operand, path):
                return -errno.ENOENT
        return None

    def _note_path(self, call: Call, operand: Operand, path: str) -> bool:
        if not path.startswith("/"):
            start = seccomp.AT_CWD if operand.start is None else call.fd(operand.start)
            path = f"{call.place(start)}/{path}"
        if through := _THROUGH_ITSELF.match(path):
            path = f"/proc/{call.process}{through[1]}"
        elif operand.use is not Use.RUN and self._is_plainly_no_input(path):
            return True
        use = _use_of(call, operand)
        if use is Use.RUN and (interpreter := interpreter_of(path)):
            self._notebook.note(os.path.join(call.place(seccomp.AT_CWD), interpreter), use)
        return self._notebook.note(path, use)

    def _is_plainly_no_input(self, path: str) -> bool:
        """A link in the scratch folder could lead into the workspace."""
        is_fixed = self._area.is_plainly_fixed(path) and not self._has_made_links
        return is_fixed or self._area.is_on_the_way(path) or self._area.is_the_loaders(path)

    def _note_listing(self, listener: Listener, call: Call) -> int | None:
        folder = call.place(call.fd(0))
        if self._area.is_plainly_fixed(f"{folder}/"):
            return None
        names = self._notebook.note_listing(folder)
        if names is None:
            return None
        if call.number == calls.GETDENTS:
            return -errno.ENOSYS  # no C library has used this form for years
        try:
            return answer_listing(listener, call, folder, names)
        except OSError as error:
            self._notebook.blindness = f"a folder could not be listed for it ({error})"
            return None

    def _take_message(self, path: str) -> int:
        if path == watch.CLOSE_NOTEBOOK:
            notebook = self._notebook
            self._notebook = Notebook(self._area)
            watch.write_report(self._report, notebook.close())
        else:
            self._notebook.note_import(path.removeprefix(watch.NOTE_IMPORT))
        return 0


def _use_of(call: Call, operand: Operand) -> Use:
    if operand.use is Use.OPEN:
        return calls.use_of_open(call.arguments[operand.path + 1])
    if operand.use is Use.OPEN_HOW:
        (flags,) = struct.unpack("Q", call.read(call.arguments[operand.path + 1], 8))
        return calls.use_of_open(flags)
    return operand.use
