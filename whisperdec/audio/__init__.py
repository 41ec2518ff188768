"""From files, pipes and arrays to 16 kHz blocks, windows of speech and log-mel frames."""
