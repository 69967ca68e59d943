"""The code that runs a layer: a module for each back end, and the choice among them.

A back end is a module with the three members of `base.Backend`, listed in `dispatch.BACKENDS`.
If it brings its own backward pass, `autograd.run` makes that differentiable.
"""
