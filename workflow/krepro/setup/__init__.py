"""Create a workspace, and manage the toolchains and the cache on this machine."""
