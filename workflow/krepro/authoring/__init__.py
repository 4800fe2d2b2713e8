"""What kernel sources may import. It runs inside the toolchain's environment."""
