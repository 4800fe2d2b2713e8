"""What a workspace declares (params, ops, instances), what it recorded, and what is wrong."""
