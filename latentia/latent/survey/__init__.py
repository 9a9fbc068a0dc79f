"""Inference from a fit: standard errors, predictors and outcomes, all under the survey's design."""
