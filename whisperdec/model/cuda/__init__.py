"""The tuned CUDA path: graphs over operations with steady shapes."""
