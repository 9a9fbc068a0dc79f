"""Biclusters: rows that behave alike on some of the columns."""
