"""Configuration, the collector registry, the scheduler and HTTP."""
