"""Reading users' text files, and writing any file without replacing what must be kept."""
