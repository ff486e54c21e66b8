"""How kernels are compiled, and the routines that they share."""
