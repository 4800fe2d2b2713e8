"""Describe each op to hipDNN, by derived or authored descriptors, or by an archive that has none."""
