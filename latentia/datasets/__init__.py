"""Small real data sets, downloads, and simulators with known truth."""
