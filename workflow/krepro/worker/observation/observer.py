"""The observer, which runs in the server and handles each suspended system call of a compile.

Each handler returns the call's result, which is a negative errno for a failure. It returns None to
let Linux perform the call.
"""

import errno
import os
import re
import select
import socket
import struct
import tempfile
from collections.abc import Collection
from dataclasses import replace

from krepro.worker.observation import client, seccomp, semaphores, syscalls
from krepro.worker.observation.client import FallbackClient, ObserverClient, SeccompClient
from krepro.worker.observation.fixed_listing import answer_listing
from krepro.worker.observation.fixed_machine import RANDOM_DEVICES, FixedMachine
from krepro.worker.observation.fixed_metadata import FixedMetadata
from krepro.worker.observation.host_files import HostFiles, is_always_visible
from krepro.worker.observation.input_recorder import Detail, InputRecorder
from krepro.worker.observation.path_classifier import SITE_PACKAGES, PathClassifier, Region
from krepro.worker.observation.seccomp import Listener, Syscall
from krepro.worker.observation.syscalls import Access, PathArgument

_VIA_PROC_SELF = re.compile(r"/(?:proc/(?:self|thread-self)|dev(?=/fd))(/(?:cwd|root|fd/\d+)/.*)")
_SHEBANG = re.compile(rb"#!\s*(\S+)")
# These mean that the caller passed a bad address or descriptor, so its call will fail anyway.
_CALLER_ERRORS = (errno.EIO, errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.EINVAL)


class Observer:
    """Observes the processes of one group.

    Create it before the fork. The child then calls `attach`, and the parent calls `serve_until`.
    """

    def __init__(
        self, paths: PathClassifier, unhashed_packages: Collection[str], *, hides_the_host: bool
    ) -> None:
        self._paths = paths
        self._hides_the_host = hides_the_host
        self._recorder = self._new_recorder()
        self._host_files = HostFiles(is_hidden=hides_the_host)
        self._machine = FixedMachine()
        self._metadata = FixedMetadata()
        self._semaphores = semaphores.PrivateSemaphores()
        self._unhashed_packages = {f"{SITE_PACKAGES}/{name}/": name for name in unhashed_packages}
        self._used_packages: set[str] = set()
        self._announced_modes: dict[int, Detail] = {}  # how each thread will open its next file
        self._just_executed: set[int] = set()  # processes whose last call started a new program
        self._has_begun_an_object = False
        self._has_created_links = False
        self._parent_socket, self._child_socket = socket.socketpair()
        self._log_fd, log_path = tempfile.mkstemp()
        os.unlink(log_path)

    def attach(self, op_folders: list[str], *, is_enabled: bool) -> ObserverClient:
        """Put the calling process under observation, and return its client.

        If the process cannot be observed, the client takes all files in `op_folders` for inputs.
        """
        self._parent_socket.close()
        try:
            with self._child_socket:
                if not is_enabled:
                    return FallbackClient(self._paths, op_folders, "observing was switched off")
                listener_fd = seccomp.install_filter()
                socket.send_fds(self._child_socket, [b"."], [listener_fd])
                os.close(listener_fd)
        except OSError as error:
            reason = f"seccomp was refused ({error.strerror})"
            return FallbackClient(self._paths, op_folders, reason)
        if not os.access(client.ATTACH, os.F_OK):
            reason = "one process may not read another's memory here"
            return FallbackClient(self._paths, op_folders, reason)
        return SeccompClient(self._log_fd)

    def serve_until(self, stop_fd: int) -> None:
        """Handle the child's system calls until `stop_fd` becomes readable."""
        self._child_socket.close()
        with self._parent_socket:
            _, listener_fds, _, _ = socket.recv_fds(self._parent_socket, 1, 1)
        try:
            if listener_fds:
                self._serve(Listener(listener_fds[0]), stop_fd)
        finally:
            self._semaphores.close()
            for fd in (*listener_fds, self._log_fd):
                os.close(fd)

    def _new_recorder(self) -> InputRecorder:
        return InputRecorder(self._paths, hides_pseudo_files=self._hides_the_host)

    def _serve(self, listener: Listener, stop_fd: int) -> None:
        events = select.poll()
        events.register(listener.fd, select.POLLIN)
        events.register(stop_fd, select.POLLIN)
        while events.poll() == [(listener.fd, select.POLLIN)]:
            call = listener.receive()
            if call is None:
                continue
            result = None
            try:
                result = self._handle(listener, call)
            except OverflowError:
                pass  # The caller passed an impossible address, so its call will fail anyway.
            except OSError as error:
                if error.errno not in _CALLER_ERRORS and listener.is_waiting(call):
                    reason = f"one of its system calls could not be inspected ({error})"
                    self._recorder.unobserved_reason = reason
            listener.answer(call, result)

    def _handle(self, listener: Listener, call: Syscall) -> int | None:
        """Pass a call on to the handler for its kind, and return that handler's result."""
        if call.number is None:
            self._recorder.unobserved_reason = "it ran a program of another instruction set"
            return None
        if call.pid in self._just_executed:
            self._just_executed.remove(call.pid)
            self._machine.patch_vdso(call)
        if call.number == syscalls.FUTEX:
            self._machine.translate_futex_deadline(call)
            return None
        if call.number in syscalls.MACHINE_CALLS:
            return self._machine.answer(call) if self._hides_the_host else None
        if call.number in (syscalls.GETDENTS, syscalls.GETDENTS64):
            return self._handle_listing(listener, call)

        arguments = syscalls.PATH_ARGUMENTS.get(call.number, ())
        paths = [_absolute_path(call, argument) for argument in arguments]
        if not any(paths):
            return self._handle_open_file(call)
        if paths[0].startswith(client.MESSAGE_PREFIX):
            return self._handle_message(call, paths[0])
        if semaphores.is_shared_memory(paths[0]):
            return self._semaphores.answer(listener, call, paths)
        if self._hides_the_host and _opens_a_random_device(call, arguments[0], paths[0]):
            return self._machine.open_random_device(listener, call)
        return self._handle_paths(call, arguments, paths)

    def _handle_paths(
        self, call: Syscall, arguments: tuple[PathArgument, ...], paths: list[str]
    ) -> int | None:
        """Handle a call that names paths. It fails with ENOENT if any of the paths is hidden."""
        self._has_created_links |= call.number in syscalls.SYMLINK_CALLS
        for argument, path in zip(arguments, paths, strict=True):
            access = _access_of(call, argument)
            accessed_paths = [path]
            if access is Access.EXECUTE:
                if self._hides_the_host:
                    self._just_executed.add(call.pid)
                if interpreter := _interpreter_of(call, path):
                    accessed_paths.append(interpreter)
            for accessed in accessed_paths:
                if accessed and not self._check_access(call, accessed, access):
                    return -errno.ENOENT
        if call.number in syscalls.RENAME_CALLS:
            self._host_files.record_rename(*paths)
        if arguments[0].access is Access.LOOKUP and self._has_fixed_metadata(paths[0]):
            return self._metadata.answer(call, paths[0])
        return None

    def _check_access(self, call: Syscall, path: str, access: Access) -> bool:
        """Record a call's access to one path, and return whether it may proceed."""
        paths = self._paths
        detail = self._announced_modes.pop(call.pid, None) or _detail_of(call)
        if access is Access.READ and path.endswith(".py") and not _is_from_python(call):
            detail = Detail.AS_BYTES
        for folder, package in self._unhashed_packages.items():
            if path.startswith(folder):
                self._used_packages.add(package)
        # A link that the compile created in the scratch folder could lead into the workspace.
        if paths.has_toolchain_prefix(path) and not self._has_created_links:
            return True
        if paths.is_ancestor(path) or is_always_visible(path):
            return True
        if paths.is_on_the_search_path(path) and call.is_from_the_dynamic_loader():
            return True
        verdict = self._recorder.record(path, access, detail)
        if verdict is not Region.HOST:
            return bool(verdict)  # The toolchain and the libraries are always visible.
        if call.is_from_the_dynamic_loader() or paths.is_ancestor(os.path.realpath(path)):
            return True
        return self._host_files.check_access(path, access)

    def _has_fixed_metadata(self, path: str) -> bool:
        """Return whether the compile gets fixed values in place of a path's real metadata."""
        if not self._hides_the_host or self._paths.has_toolchain_prefix(path):
            return False
        if self._paths.is_ancestor(path):
            return True
        return self._paths.classify(path) not in (Region.TOOLCHAIN, Region.HOST)

    def _handle_open_file(self, call: Syscall) -> int | None:
        """Handle a call that has a file descriptor in place of a path."""
        if call.number != syscalls.FSTAT and call.number not in syscalls.STAT_CALLS:
            return None
        path = call.path_of_fd(call.int_argument(0))
        if path.startswith("/") and os.path.lexists(path) and self._has_fixed_metadata(path):
            return self._metadata.answer(call, path)
        return None

    def _handle_listing(self, listener: Listener, call: Syscall) -> int | None:
        """Handle a call for the entries of a folder."""
        folder = call.path_of_fd(call.int_argument(0))
        if self._paths.has_toolchain_prefix(folder):
            return None
        match self._paths.classify(folder):
            case Region.TOOLCHAIN:
                names = None
            case Region.LIBRARY:
                names = self._paths.library_listing(folder) if self._hides_the_host else None
            case Region.HOST:
                names = self._host_files.listing(folder)
            case route:
                names = self._recorder.record_listing(route)
        if names is None:
            return None
        if call.number == syscalls.GETDENTS:
            return -errno.ENOSYS  # C libraries have long used getdents64 instead.
        try:
            return answer_listing(listener, call, folder, names)
        except OSError as error:
            self._recorder.unobserved_reason = f"a folder could not be listed for it ({error})"
            return None

    def _handle_message(self, call: Syscall, message: str) -> int:
        """Handle a message from the client."""
        if message == client.ATTACH:
            if self._hides_the_host:
                self._machine.patch_vdso(call)
        elif message == client.END_PHASE:
            self._end_phase()
        elif message == client.OPENS_TEXT:
            self._announced_modes[call.pid] = Detail.AS_TEXT
        elif message == client.OPENS_BYTES:
            self._announced_modes[call.pid] = Detail.AS_BYTES
        elif message.startswith(client.EXISTS_ON_HOST):
            exists = os.path.exists(message.removeprefix(client.EXISTS_ON_HOST))
            return 0 if exists else -errno.ENOENT
        elif message.startswith(client.BEGIN_IMPORT):
            self._machine.reset(seed=message)
        elif message.startswith(client.BEGIN_OBJECT):
            self._machine.reset(seed=message)
            self._metadata.begin_object()
            if self._has_begun_an_object:
                self._host_files.forget_written()
            self._has_begun_an_object = True
        else:
            self._recorder.record_import(message.removeprefix(client.RECORD_IMPORT))
        return 0

    def _end_phase(self) -> None:
        """Write the log of the current phase for the client, and start the next phase."""
        recorder, self._recorder = self._recorder, self._new_recorder()
        log = replace(
            self._host_files.end_phase(recorder.finish()),
            unhashed_packages=frozenset(self._used_packages),
            has_tried_the_network=self._machine.has_refused_the_network,
        )
        self._machine.has_refused_the_network = False
        client.write_log(self._log_fd, log)


def _absolute_path(call: Syscall, argument: PathArgument) -> str:
    """Return a path argument as an absolute path, or "" if the call refers to an open file."""
    path = call.string_argument(argument.position)
    if path and not path.startswith("/"):
        dir_fd = seccomp.AT_CWD
        if argument.dir_fd_position is not None:
            dir_fd = call.int_argument(argument.dir_fd_position)
        path = f"{call.path_of_fd(dir_fd)}/{path}"
    if match := _VIA_PROC_SELF.match(path):  # Here, `self` would mean the server.
        return f"/proc/{call.pid}{match[1]}"
    return path


def _access_of(call: Syscall, argument: PathArgument) -> Access:
    """Return what a call does to a path. For an `open`, the call's flags decide that."""
    if argument.access is Access.OPEN:
        return syscalls.access_for_open_flags(call.arguments[argument.position + 1])
    if argument.access is Access.OPEN_HOW:
        (flags,) = struct.unpack("Q", call.read_memory(call.arguments[argument.position + 1], 8))
        return syscalls.access_for_open_flags(flags)
    return argument.access


def _opens_a_random_device(call: Syscall, argument: PathArgument, path: str) -> bool:
    is_open = argument.access in (Access.OPEN, Access.OPEN_HOW)
    return path in RANDOM_DEVICES and is_open and _access_of(call, argument) is Access.READ


def _detail_of(call: Syscall) -> Detail | None:
    if call.number in syscalls.STAT_CALLS:
        return Detail.SIZE
    return Detail.LINK_TARGET if call.number in syscalls.READLINK_CALLS else None


def _is_from_python(call: Syscall) -> bool:
    """Return whether the caller runs the same Python as the server."""
    return os.path.samefile(f"/proc/{call.pid}/exe", "/proc/self/exe")


def _interpreter_of(call: Syscall, program: str) -> str | None:
    """Return the interpreter in a script's `#!` line, or None if the program is not a script.

    Linux opens the interpreter by itself, so there is no system call to observe.
    """
    if not os.path.isfile(program):
        return None
    with open(program, "rb") as file:
        shebang = _SHEBANG.match(file.read(256))
    if shebang is None:
        return None
    return os.path.join(call.path_of_fd(seccomp.AT_CWD), os.fsdecode(shebang[1]))
