"""Aligns records into frames and fuses them. No I/O, and no clock but the caller's."""
