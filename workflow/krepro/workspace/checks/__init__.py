"""Check one folder's records, sources and data, and check the workspace as a whole."""
