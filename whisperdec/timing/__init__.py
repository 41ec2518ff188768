"""From tokens to segments and words, timed by the voice."""
