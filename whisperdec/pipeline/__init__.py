"""A recording's windows through the loop: language, retries, order, and the public model."""
