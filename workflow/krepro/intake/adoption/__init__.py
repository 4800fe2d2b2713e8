"""Adopt ops in upstream's authored form, with their objects and descriptors unchanged."""
