"""The confidence model as data: its file format, and its curves as arrays for the kernels."""
