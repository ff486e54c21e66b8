"""The fusion methods. `core.registry` lists them by name."""
