"""Plans as Triton kernels. Importing any module of this package may import Triton."""
