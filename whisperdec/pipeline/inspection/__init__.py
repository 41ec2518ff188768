"""Asking the model directly: generating, scoring a text and tracing steps."""
