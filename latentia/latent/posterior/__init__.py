"""The posterior of a latent model."""
