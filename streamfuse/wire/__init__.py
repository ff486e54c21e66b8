"""Bus messages in and out."""
