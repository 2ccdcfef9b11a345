"""Running a torch function once, to record it as a graph."""
