"""PyMC step methods: thin wrappers over the kernels."""
