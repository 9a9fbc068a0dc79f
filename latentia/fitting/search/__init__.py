"""The parts of the structure search."""
