"""Text: files, tokens with offsets and vocabularies."""
