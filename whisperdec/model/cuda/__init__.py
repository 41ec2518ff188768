"""The tuned CUDA path: graphs over operations with fixed shapes."""
