"""OpenAI's audio API over HTTP and WebSocket. Only `settings` does without the server extra."""
