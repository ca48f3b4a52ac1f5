"""What there is to see in one tensor's values."""
