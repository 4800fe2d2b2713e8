"""Find the fastest object of each request, on a GPU or from a table of timings."""
