"""Tables in: reading, encoding, discretising, selecting."""
