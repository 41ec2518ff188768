"""One window: encoded, decoded, checked against its sound and timed."""
