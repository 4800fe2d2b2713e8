"""Code that both the pipeline and its workers need. It uses only the standard library."""

from typing import Any

Json = dict[str, Any]
