"""What is learnt from a graph, and the graphs that are derived from it."""
