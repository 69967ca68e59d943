"""From a cell's graph to a plan, and from the plan to machine code."""
