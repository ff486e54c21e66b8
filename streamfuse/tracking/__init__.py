"""Follows fused objects from frame to frame."""
