"""What the orders say as a whole. Like scoring, this touches no file, network or clock."""
