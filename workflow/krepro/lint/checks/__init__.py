"""The checks of one kernel. Each module has a function `check`, which yields violations."""
