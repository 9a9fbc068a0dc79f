"""Latent structures, and the elimination plans that drive inference in them."""
