"""All that knows PyTorch. It is imported only once the program has imported PyTorch itself."""
