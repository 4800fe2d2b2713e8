"""The page that stands in for a report which could not be made."""

import html

from krepro.reports.wording import without_machine_paths

_TITLE = "<title>krepro report"
_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
{title}: none was made</title>
<body style="margin: 2rem; font: 15px/1.45 system-ui, sans-serif">
<h1 id="verdict" style="color: #b3261e">No verdict: the last report failed</h1>
<p style="white-space: pre-wrap">{cause}</p>
<p>Run <code>krepro report</code> again.</p>
</body>
</html>
"""


def page(cause: str) -> bytes:
    cause = html.escape(without_machine_paths(cause))
    return _PAGE.format(title=_TITLE, cause=cause).encode(errors="backslashreplace")


def is_a_report(content: bytes) -> bool:
    return _TITLE.encode() in content[:1000]
