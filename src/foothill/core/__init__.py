"""What every operator is built on: errors, types, views, products, the declaration and plans."""
