"""ONNX: the file is parsed once into a Program, and each walk over that gives a Graph."""
