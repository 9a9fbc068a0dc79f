"""Many fits: evidence, comparison, permutation, cross-validation."""
