"""Each check takes a case and yields findings. It may count on the advice of those before it."""
