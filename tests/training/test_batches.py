import numpy as np

from nncomplexity.training.observe import batch_shape


def test_the_channels_of_single_pictures_are_no_batch_size():
    pictures = [np.zeros((3, 8, 8))] * 4
    assert batch_shape(pictures) is None
    assert batch_shape([np.zeros((3, 8, 8)), np.zeros((3, 1, 8, 8))]) == (3, 1, 8, 8)
    assert batch_shape([np.zeros((5, 8, 8))]) == (5, 8, 8)
