"""Warm-up: a schedule of stages, and pure functions that adapt the sampler between them."""
