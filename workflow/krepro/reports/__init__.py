"""Results laid out for people and for other tools. Users' text always stays text."""
