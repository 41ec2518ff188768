"""Checkpoints that are derived from tiny, as people derive theirs."""

import json
import shutil

import torch
from safetensors.torch import load_file, save_file

from whisperdec.model.checkpoints import hub


def copy_of_tiny(folder, weights=None, **files):
    """Keywords name JSON files, and give changes to each, or None to leave it out."""
    tiny = hub.locate("tiny")
    folder.mkdir(exist_ok=True)
    shutil.copyfile(tiny / "vocab.json", folder / "vocab.json")
    for name, changes in ({"config": {}, "generation_config": {}} | files).items():
        if changes is not None:
            settings = json.loads((tiny / f"{name}.json").read_bytes()) | changes
            (folder / f"{name}.json").write_text(json.dumps(settings))
    if weights is None:
        (folder / "model.safetensors").symlink_to(tiny / "model.safetensors")
    else:
        save_file(weights, folder / "model.safetensors")
    return folder


def tiny_weights():
    return load_file(hub.locate("tiny") / "model.safetensors")


def with_lora(weights, part):
    """With a change of rank 4, a hundredth of their size, merged into the matrices of that name."""
    generator, changed = torch.Generator().manual_seed(0), dict(weights)
    for name, matrix in weights.items():
        if "decoder" in name and name.endswith(f"{part}.weight"):
            a, b = (torch.randn(size, 4, generator=generator) for size in matrix.shape)
            changed[name] = matrix + 0.005 * matrix.std() * a @ b.T
    return changed
