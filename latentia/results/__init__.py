"""What comes back: result types, relabelling, diagnostics, saving."""
