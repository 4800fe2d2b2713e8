"""Show a reviewer what a change does to the objects, and fail the change if they got worse."""
