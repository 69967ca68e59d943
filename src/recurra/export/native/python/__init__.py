"""A compiler for the Python between a text and its answer, so that exports run that very code."""
