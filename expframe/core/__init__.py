"""Errors, messages, and the protocols that users implement."""
