"""The search for a latent structure."""
