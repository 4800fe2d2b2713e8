"""Put packed shards into a provider's tree, by hand or from CMake."""
