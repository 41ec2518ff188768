"""The int8 back end for x86 CPUs: see `products` for the arithmetic, `backend` for the rest."""
