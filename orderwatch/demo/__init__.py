"""A simulated shop, with fraud and faults to find."""
