"""What each stream learns of its sources as it runs: what they cover, and how they draw boxes."""
