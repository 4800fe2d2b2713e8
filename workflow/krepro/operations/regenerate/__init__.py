"""Regeneration: plan, vet the rows, compile in batches, then record in one locked step."""
