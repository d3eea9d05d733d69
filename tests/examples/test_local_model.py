"""The batching sampler, on a tiny model with random weights."""

from concurrent.futures import ThreadPoolExecutor

import pytest


def test_calls_that_share_a_batch_get_the_odds_that_each_would_alone(tmp_path):
    import torch  # here, since every worker imports every test's module
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    from local_model import LocalModel

    words = Tokenizer(models.WordLevel({str(n): n for n in range(60)}, unk_token="0"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    template = "{{ messages[0].content }}"
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="0", chat_template=template
    )
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    torch.manual_seed(0)
    plain = LlamaForCausalLM(
        LlamaConfig(vocab_size=60, num_hidden_layers=2, initializer_range=0.5, **sizes)
    )
    tokenizer.save_pretrained(tmp_path)
    plain.save_pretrained(tmp_path)

    model = LocalModel(str(tmp_path), temperature=0.6, max_tokens=6)
    # Equal prompts, shared openings, and prompts that begin others; more than one batch of them.
    prompts = [[1, 2, 3 + n % 5, 9, 9, 9][: 1 + n % 6] for n in range(90)]
    chats = [[{"role": "user", "content": " ".join(map(str, prompt))}] for prompt in prompts]
    with ThreadPoolExecutor(50) as pool:
        completions = list(pool.map(model.complete, chats))

    assert len({completion.text for completion in completions[::6]}) > 1
    for prompt, completion in zip(prompts, completions, strict=True):
        reply = [int(word) for word in completion.text.split()]
        odds = plain(torch.tensor([prompt + reply])).logits[0, len(prompt) - 1 :].log_softmax(1)
        expected = [odds[position, token].item() for position, token in enumerate(reply)]
        assert [each["logprob"] for each in completion.logprobs] == pytest.approx(
            expected, abs=1e-3
        )
