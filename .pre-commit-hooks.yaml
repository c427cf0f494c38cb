- id: nncomplexity
  name: nncomplexity check
  description: Fails if a neural network breaks its complexity budget.
  entry: nncomplexity check
  language: python
  files: (?i)\.(onnx|sadl|toml|json|py|pt|pth|pt2|ckpt|tar|pkl|bin|jit|ts|torchscript|safetensors)$
  pass_filenames: false
