"""The compiled inference, EM and Gibbs sweeps, on plain arrays."""
