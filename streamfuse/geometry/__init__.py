"""Brings the sources' boxes into one image, or onto one floor."""
