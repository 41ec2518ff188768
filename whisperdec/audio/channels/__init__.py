"""Several channels to one: mixed down, or one of them without the others' voices."""
