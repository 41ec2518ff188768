"""`whisperdec models`"""


def models() -> None:
    """List the models, and the disk space of those that are cached. Uses no network."""
    from rich.filesize import decimal

    from whisperdec.cli.console import printable
    from whisperdec.model.checkpoints.catalogue import list_models
    from whisperdec.model.checkpoints.hub import cache_folder

    rows = [("Model", "Parameters", "Cached", "Repository")] + [
        (
            ", ".join([model.name, *model.aliases]),
            f"{model.parameters // 10**6} M" if model.parameters else "-",
            decimal(model.size) if model.size else "-",
            model.repository,
        )
        for model in list_models()
    ]
    width = max(len(name) for name, *_ in rows)
    for name, parameters, size, repository in rows:
        print(f"{name:{width}}  {parameters:>10}  {size:>9}  {repository}")
    if size_in_int8 := sum(file.stat().st_size for file in cache_folder().glob("int8-*.pt")):
        folder = printable(str(cache_folder()))
        print(f"\nint8 weights take another {decimal(size_in_int8)} in {folder}")
