"""What every package needs: errors, console output, signals, and the lazy import of TensorFlow."""
