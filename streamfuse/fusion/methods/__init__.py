"""The fusion methods. `registry` lists them by name."""
