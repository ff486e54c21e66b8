"""What detectors already send. Each format is a type to parse, which translates itself to ours."""
