"""Reads models in Hugging Face's format, from the hub or a folder. Their code and pickles are never run."""
