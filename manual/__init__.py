"""Tools that make the manual in `docs/`. `make docs` runs them."""
