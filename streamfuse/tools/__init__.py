"""What the commands do beside the service."""
