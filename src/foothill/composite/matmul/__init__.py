"""Matrix products: in int8, and one for each expert."""
