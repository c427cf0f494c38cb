"""A complexity profiler for neural networks in video and image coding."""
