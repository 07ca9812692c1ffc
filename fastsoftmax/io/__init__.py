"""Data files in; the model file; ONNX out."""
