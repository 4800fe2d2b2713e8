"""Describe each op to hipDNN: derived or authored descriptors, or an archive with none."""
