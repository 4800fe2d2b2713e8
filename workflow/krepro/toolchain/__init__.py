"""The compilers on this machine: installing them, checking them, and sending work to them."""
