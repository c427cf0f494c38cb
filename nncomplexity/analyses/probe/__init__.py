"""Running a model for real, in a child process, to measure its time and memory (docs/probe.md)."""
