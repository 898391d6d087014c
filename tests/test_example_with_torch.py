"""The example runs on a Hugging Face classifier. This one is tiny, so nothing is downloaded."""

import runpy
import string
from pathlib import Path

EXAMPLE = Path(__file__).parents[1] / "examples" / "pretrained_encoder.py"


def test_example_tracks_a_hugging_face_classifier(tmp_path):
    # Here, since every worker imports this module, and this import takes seconds.
    from transformers import BertConfig, BertModel, BertTokenizer

    letters = [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters]
    BertTokenizer({token: index for index, token in enumerate(tokens)}).save_pretrained(tmp_path)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    config = BertConfig(vocab_size=len(tokens), num_attention_heads=1, **sizes)
    BertModel(config).save_pretrained(tmp_path)

    tracker = runpy.run_path(str(EXAMPLE))["fine_tune"](str(tmp_path), 2)
    frame = tracker.to_frame()
    assert tracker.data.weight_shape == (5, 9) and len(frame) == 2
    assert set(frame["favours"]) == {"not separated"}
    assert frame["held-out accuracy"].between(0.05, 0.6).all()
