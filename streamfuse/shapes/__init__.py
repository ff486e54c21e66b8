"""Geometry: shapes, the spatial index, and transforms between images."""
