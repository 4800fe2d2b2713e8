"""Answer questions from git's history: trace an artifact, rebuild it, and say how it changed."""
