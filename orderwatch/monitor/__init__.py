"""Use cases. Every write to the database goes through one of these."""
