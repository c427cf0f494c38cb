"""Speed and size beside the peers."""
