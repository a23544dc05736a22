"""Compares expframe's speed on a Hugging Face model with that of transformers."""
