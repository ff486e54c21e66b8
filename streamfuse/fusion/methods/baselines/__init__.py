"""The baselines of the DBF paper. Each is another value, in 0..1, for the same clusters."""
