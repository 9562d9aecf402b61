"""Matrix products: quantised, with transposes, and one for each expert."""
