"""Format results as text, JSON, CSV, Markdown, XML or HTML.

Names and messages come from users' files, so each format escapes them: they must never act as
markup, as a formula or as a terminal's control codes.
"""
