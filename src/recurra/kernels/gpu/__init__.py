"""Plans as Triton kernels. Triton is imported when the first kernel is loaded."""
