"""The analyses: masking, EM, structure search."""
