"""A run's recordings, shared among models on a Ray cluster."""
