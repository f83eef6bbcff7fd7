"""Files become batches of orders here: bytes, then a table of text, then typed columns, then orders."""
