"""See every path that a compile looks at, and keep the rest of the host from it.

The process of an op and target installs a seccomp filter, which all its children inherit. Linux then
holds each call that names a path, or asks about the machine, until the server has answered it.

| Module | Job |
|---|---|
| `seccomp`, `calls` | speak to Linux; say what each call does to its paths |
| `area`, `notebook`, `seen` | decide which paths are the workspace's, and record those as inputs |
| `host` | hide every other path, but for the few that any program needs |
| `listing`, `metadata`, `machine`, `semaphores` | give answers that are the same on every machine |
| `observer` | join these, in the server |
| `watch`, `hooks`, `account` | the compile's own side |
"""
