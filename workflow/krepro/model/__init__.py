"""What a workspace declares and what it has recorded, as typed values; findings and repairs."""
