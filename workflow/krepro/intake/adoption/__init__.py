"""Take over ops in upstream's authored form, with their objects and descriptors unchanged."""
