"""Flash attention, which the four `sdpa_*` ops share. docs/catalog.md has the arguments and grids."""
