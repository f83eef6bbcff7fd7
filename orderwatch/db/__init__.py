"""Tables, queries and migrations. What differs between databases is in `dialect`."""
