"""The compiled sweeps and climbs, on plain arrays."""
