"""Translation: an encoder, and a decoder with attention, over SentencePiece units."""
