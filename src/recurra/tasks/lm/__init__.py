"""Language models: recurrent and n-gram, behind one `Scorer`. Start reading at `model`."""
