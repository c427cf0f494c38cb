- id: nncomplexity
  name: nncomplexity check
  description: Fails if a neural network breaks its complexity budget.
  entry: nncomplexity check
  language: python
  files: \.(onnx|sadl|toml|json|py)$
  pass_filenames: false
