"""A model with its settings, wired into the engine. It adapts nothing."""
