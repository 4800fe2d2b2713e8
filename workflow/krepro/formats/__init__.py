"""Readers and writers of file formats, as pure functions of bytes.

A reader raises FormatError for bad input, and no other error. Unless the reader is given a file's
name, the message has no subject ("is not an ELF file"), and the caller puts the name before it.
"""
