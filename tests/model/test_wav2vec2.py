import json

import pytest
import torch
from speech import clip
from transformers import Wav2Vec2Config, Wav2Vec2ForCTC

from whisperdec import ModelError
from whisperdec.model.loading import choose_precision
from whisperdec.model.wav2vec2.checkpoint import ENGLISH
from whisperdec.model.wav2vec2.network import Wav2Vec2

CPU = torch.device("cpu")
LARGE = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
on_x86 = pytest.mark.skipif(choose_precision(None, CPU) != "int8", reason="needs AVX2")


def random_model(folder, width, **settings):
    torch.manual_seed(0)
    sizes = {"hidden_size": width, "intermediate_size": 2 * width, "conv_dim": [width] * 7}
    config = Wav2Vec2Config(num_hidden_layers=2, num_attention_heads=2, **sizes, **settings)
    model = Wav2Vec2ForCTC(config).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps({"<pad>": 0, "A": 1}))
    return model


@pytest.mark.parametrize("settings", [{}, LARGE])
@pytest.mark.parametrize(
    ("width", "int8", "tolerance"),
    [(128, False, 1e-4), pytest.param(128, True, 0.05, marks=on_x86), (160, True, 1e-4)],
)
def test_each_kind_of_checkpoint_gives_what_transformers_gives(
    tmp_path, settings, width, int8, tolerance
):
    oracle, audio = random_model(tmp_path, width, **settings), torch.from_numpy(clip("train"))
    normed = torch.nn.functional.layer_norm(audio, audio.shape, eps=1e-7)
    padded = torch.nn.functional.pad(normed, (0, 80 + -len(audio) % 320))
    expected = oracle(padded[None]).logits[0].log_softmax(1)
    assert expected.std() > 10 * tolerance
    assert (Wav2Vec2(tmp_path, CPU, int8)(audio) - expected).abs().mean() < tolerance


@on_x86
def test_real_weights_hear_the_sentence_in_int8():
    network = Wav2Vec2(ENGLISH, CPU, int8=True)
    letters = {id: letter for letter, id in network.checkpoint.letters.items()}
    heard = network(torch.from_numpy(clip("train"))).argmax(1).unique_consecutive().tolist()
    words = "".join(letters[id] for id in heard if id).replace("|", " ").strip()
    assert words == "THE NEXT TRAIN TO LONDON LEAVES EARLY IN THE MORNING"
    assert network(torch.zeros(1)).shape == (1, 32)


def test_weights_that_disagree_with_their_settings_are_refused(tmp_path):
    random_model(tmp_path, 128)
    settings = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(settings | {"intermediate_size": 512}))
    with pytest.raises(ModelError, match="has the shape"):
        Wav2Vec2(tmp_path, CPU, int8=False)


def test_other_checkpoints_are_refused(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "whisper"}))
    with pytest.raises(ModelError, match="not a Wav2Vec2ForCTC"):
        Wav2Vec2(tmp_path, CPU, int8=False)
    with pytest.raises(ModelError, match="give a hub id or a path"):
        Wav2Vec2("base", CPU, int8=False)
