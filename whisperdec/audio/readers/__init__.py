"""Files, pipes and arrays as chunks of samples, at their own rate and on the player's clock."""
