"""What each `mode` does, and the Python calls over them."""
