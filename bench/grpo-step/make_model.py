"""Writes a model of SmolLM2-135M's shape with random weights, and a tokenizer that makes one token of each word."""

import os
import sys

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

VOCABULARY = 49152


def main(folder: str, layers: int) -> None:
    torch.manual_seed(0)
    # The end token lies just past the model's vocabulary, so every reply runs to its full length on both sides.
    config = LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=layers,
        num_attention_heads=9,
        num_key_value_heads=3,
        max_position_embeddings=8192,
        tie_word_embeddings=True,
        bos_token_id=None,
        eos_token_id=VOCABULARY,
    )
    LlamaForCausalLM(config).save_pretrained(folder)

    words = Tokenizer(models.WordPiece({f"w{index}": index for index in range(VOCABULARY)}, unk_token="w0"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    words.decoder = decoders.WordPiece()
    words.add_special_tokens(["<end>"])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<end>")
    tokenizer.chat_template = "{% for message in messages %}{{ message.content }} {% endfor %}"
    tokenizer.save_pretrained(folder)
    # Or the system would write the weights out during the first timed steps.
    os.sync()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
