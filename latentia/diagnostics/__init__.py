"""Whether chains and fits can be trusted."""
