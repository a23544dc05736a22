"""Where first values come from."""
