"""Recurrences and differential equations for models, each compiled from one trace of its step."""
