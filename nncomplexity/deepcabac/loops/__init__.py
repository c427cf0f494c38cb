"""The compiled loops. All that the decoder runs is integer arithmetic, and defines the format."""
