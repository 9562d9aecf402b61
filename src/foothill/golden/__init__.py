"""Golden files: what `foothill run`, `compare` and `cases` do, apart from their command lines."""
