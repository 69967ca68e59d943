"""WebAssembly modules and C libraries."""
