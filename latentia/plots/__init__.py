"""Figures, drawn from plain labelled arrays."""
