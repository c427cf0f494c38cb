"""fvcore's count beside ours, with each difference explained. Only `run` imports torch."""
