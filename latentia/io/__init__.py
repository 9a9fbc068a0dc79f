"""Files in, and results saved."""
