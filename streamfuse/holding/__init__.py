"""Slow and late sources: their last word holds, and moves on, until their next."""
