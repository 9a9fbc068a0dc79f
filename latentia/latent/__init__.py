"""Latent class and latent structure models."""
