"""Render the page that replaces an earlier report when `krepro report` fails."""

import html
import re

from krepro.reports.wording import without_machine_paths

_TITLE = "<title>krepro report"
_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
{title}: none was made</title>
<style>
:root {{ color-scheme: light dark; }}
h1 {{ color: #b3261e; }}
@media (prefers-color-scheme: dark) {{ h1 {{ color: #ff8f87; }} }}
</style>
<body style="margin: 2rem; font: 15px/1.45 system-ui, sans-serif">
<h1 id="verdict">No verdict: the last report failed</h1>
<p style="white-space: pre-wrap">{cause}</p>
<p>Run <code>krepro report</code> again.</p>
</body>
</html>
"""


def page(cause: str) -> bytes:
    """Return an HTML page that says that there is no verdict, and why."""
    cause = html.escape(without_machine_paths(cause))
    cause = re.sub(r"`([^`\n]+)`", r"<code>\1</code>", cause)
    return _PAGE.format(title=_TITLE, cause=cause).encode(errors="backslashreplace")


def is_a_report(content: bytes) -> bool:
    """Return whether a file is a report or a placeholder page, which krepro may overwrite."""
    return _TITLE.encode() in content[:1000]
