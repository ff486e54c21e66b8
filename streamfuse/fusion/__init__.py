"""Fusion kernels. A batch is grouped by frame and label, fused by a method, then ranked."""
