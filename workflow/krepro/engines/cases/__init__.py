"""Run a reference's cases on any engine, and judge the results."""
