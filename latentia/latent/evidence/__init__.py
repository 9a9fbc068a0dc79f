"""The marginal likelihood of a latent model."""
