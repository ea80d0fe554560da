"""Finding nodes for a step's pods."""
