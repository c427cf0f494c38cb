"""DeepCABAC (Wiedemann et al., arXiv 1907.11900): the coded size of a network's weights."""
