"""Models in the format of SADL, the inference library of JVET's NNVC software."""
