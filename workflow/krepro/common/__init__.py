"""What the pipeline and its workers both need. It uses the standard library alone."""

from typing import Any

Json = dict[str, Any]
