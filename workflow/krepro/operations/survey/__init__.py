"""How a folder stands: its records, its sources and its data. Every check starts from that."""
