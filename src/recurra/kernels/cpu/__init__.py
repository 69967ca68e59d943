"""The CPU back end: vector code generated with LLVM. Nothing here imports PyTorch."""
