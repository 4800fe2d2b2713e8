"""Record every path that a compile accesses, and hide the rest of the host from it.

The process that compiles a group (one op and target) installs a seccomp filter, which its children
inherit. Linux then suspends each system call that names a path or asks about the machine, until the
observer in the server has answered the call or let it proceed.

In the server, `observer` receives the calls (`seccomp`, `syscalls`) and dispatches them:

| Module | Job |
|---|---|
| `path_classifier` | decide whether a path belongs to the workspace, toolchain, a library or the host |
| `input_recorder` | record the workspace's paths as inputs |
| `host_files` | hide the host's paths, except for the few that every program needs |
| `fixed_listing`, `fixed_metadata`, `fixed_machine` | give the same answers on every machine |
| `semaphores` | keep named semaphores private to the compile |

In the compile's process, `client` asks the observer for the result, which is an `access_log`, and
`reporting` turns that log into an answer and into messages. `python_hooks` and `python312_glob`
patch the parts of Python that the observer cannot handle from outside.
"""
