"""The checks of one folder's records, sources and data, and of the workspace as a whole."""
