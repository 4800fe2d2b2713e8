"""See every path that a compile looks at, in whichever process it does so.

The process of an op and target installs a seccomp filter, which all its children inherit. Linux then
holds each call that names a path until the server, their parent, has taken note of it.

`seccomp` speaks to Linux, and `calls` says what each call does to its paths. `area` decides which paths
are the workspace's, `notebook` records them, and `observer` joins these. A compile asks `watch`.
"""
