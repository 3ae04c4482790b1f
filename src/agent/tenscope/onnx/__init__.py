"""Saves what onnxruntime computes, by module, so that an export can be held against its model."""
