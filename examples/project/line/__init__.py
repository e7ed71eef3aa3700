"""Fits a line through points that are spread over several shards."""
