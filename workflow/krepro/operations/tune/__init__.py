"""Find the fastest object of each request: `measure` on a GPU, or take a `table`'s word for it."""
