"""A table is read once, into typed columns. Those encode to a vector and decode back."""
