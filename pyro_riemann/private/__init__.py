"""The names that other libraries do not promise to keep, in one module for each library."""
