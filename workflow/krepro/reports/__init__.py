"""Results laid out as text, JSON, XML or HTML. Users' text always stays text."""
