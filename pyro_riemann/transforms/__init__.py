"""Maps from the sampler's coordinates to the model's: fitted here, and applied by the engine."""
