"""A torch function becomes a graph, ``torch.func`` differentiates it, and LLVM compiles it."""
