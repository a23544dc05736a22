"""Compares expframe with transformers and CTranslate2 on models that write text."""
