"""The code that runs a layer: a module for each back end, and the choice among them."""
