"""Take in code objects that others have built."""
