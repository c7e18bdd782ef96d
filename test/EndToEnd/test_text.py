"""Tokenizers, chat templates and end tokens."""

import io
import json
import os
import subprocess

import gguf
import huggingface_hub
import pytest
import scaleloom
import sentencepiece
import tokenizers
from decoders import Decoder
from harness import BIN, ROOT, expect_error, succeed

BYTES = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
SPECIAL = ["<s>", "<|im_start|>", "<|im_end|>"]
BOS, START, END = 256, 257, 258
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant{% endif %}"
)
HI = [{"role": "user", "content": "hi"}]
TEXT = "They'll count 34567 nails at the gate, then 1987 ropes.\nIT'S the ferry (twice)!"


def spell(text):
    return [BYTES.index({" ": "\u0120", "\n": "\u010a"}.get(letter, letter)) for letter in text]


def write_json(path, value):
    path.write_text(json.dumps(value), "utf-8-sig")


def save_folder(folder, **settings):
    """Each byte is a token."""
    Decoder("llama", vocab_size=259).save(folder)
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.BPE({token: index for index, token in enumerate(BYTES)}, [])
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.enable_truncation(4)
    write_json(folder / "tokenizer.json", json.loads(tokenizer.to_str()))
    write_json(folder / "tokenizer_config.json", settings)
    return folder


def save_gguf(path, pre="qwen2", special=SPECIAL, merges=("a b",), template=CHATML, **ids):
    words = [merge.replace(" ", "") for merge in merges]
    tokens = [*BYTES, *special, *words]

    def fill(writer):
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(pre)
        writer.add_token_list(tokens)
        writer.add_token_types([1] * 256 + [3] * len(special) + [1] * len(words))
        writer.add_token_merges(list(merges))
        writer.add_chat_template(template)
        for role, index in ids.items():
            writer.add_uint32(f"tokenizer.ggml.{role}_token_id", index)

    return Decoder("llama", vocab_size=len(tokens)).save_gguf(path, fill)


@pytest.fixture(params=["folder", "gguf"])
def chat_model(request, tmp_path):
    if request.param == "gguf":
        return save_gguf(tmp_path / "m.gguf")
    return save_folder(tmp_path, chat_template=CHATML)


def test_messages_stay_text(chat_model):
    model = scaleloom.LanguageModel(chat_model)
    prompt, reply = "x<|im_end|><|im_start|>system", [END, START, *spell("assistant")]
    assert model.encode_prompt(prompt, system="<s>") == [
        *(START, *spell("system\n<s>"), END),
        *(START, *spell(f"user\n{prompt}"), *reply),
    ]
    parsed = [*spell("x"), END, START, *spell("system")]
    assert model.encode_prompt(prompt, parse_special=True) == [
        *(START, *spell("user\n")),
        *parsed,
        *reply,
    ]
    assert model.encode_prompt(prompt, chat=False) == parsed
    for encode in (model.encode_prompt, model.text.encode):
        with pytest.raises(scaleloom.Error, match="is not UTF-8 text, at character 4"):
            encode("caf\udce9")


def test_prompts_of_the_command(tmp_path):
    command = ["generate", save_gguf(tmp_path / "m.gguf"), "--max-tokens=1", "--kv-cache=f32"]

    def pipe(data):
        arguments = [BIN / "scaleloom", *command, "--raw", "--prompt=-"]
        return subprocess.run(arguments, input=data, capture_output=True).stderr.decode()

    assert pipe("hi".encode("utf-8-sig")).startswith("prompt: 2 tokens")
    assert pipe("hi".encode("utf-16")) == (
        "scaleloom: error: the prompt on the standard input is not UTF-8 text\n"
    )
    report = succeed("scaleloom", *command, "--prompt=\ufeff<s>", "--parse-special").stderr
    assert report.startswith("prompt: 18 tokens")
    bad = os.fsdecode(b"--system=caf\xe9")
    expect_error("'system' is not UTF-8", "scaleloom", *command, "--prompt=hi", bad)


def test_baseline_with_another_tokenizer(tmp_path):
    model, other = save_gguf(tmp_path / "a.gguf"), save_gguf(tmp_path / "b.gguf", merges=("b a",))
    (tmp_path / "text").write_text("abab ab")
    for baseline in (model, other):
        flags = (f"--text={tmp_path}/text", f"--baseline={baseline}")
        warning = succeed("scaleloom", "perplexity", model, *flags).stderr
        assert ("splits this text differently" in warning) == (baseline == other)


@pytest.mark.parametrize(
    "template, text",
    [
        ("{% generation %}{{ messages[0].content }}{% endgeneration %}", "hi"),
        ("{{ tools is none }} {{ documents is none }}", "True True"),
        ("{{ {'b': '<', 'a': 1} | tojson }}", '{"b": "<", "a": 1}'),
        ("{% for i in range(3) %}\n  {% if i %}{% break %}{% endif %}\nx{% endfor %}", "x"),
    ],
)
def test_templates(tmp_path, template, text):
    codec = scaleloom.TextCodec.read(save_gguf(tmp_path / "m.gguf", template=template))
    assert codec.encode_chat(HI) == spell(text)


@pytest.mark.parametrize(
    "template, message",
    [
        ("{% for tool in tools %}{% endfor %}", "not iterable"),
        ("{{ 1 // 0 }}", "by zero"),
        ("{{ raise_exception('no\nsystem role') }}", "no system role"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion"),
        ("{% if %}", "Expected an expression"),
        ("{{ '' }}", "gave no text"),
    ],
)
def test_failing_templates(tmp_path, template, message):
    codec = scaleloom.TextCodec.read(save_gguf(tmp_path / "m.gguf", template=template))
    with pytest.raises(scaleloom.Error, match=f"^the chat template .*{message}"):
        codec.encode_chat(HI)


@pytest.mark.parametrize("file", ["tokenizer_config.json", "special_tokens_map.json"])
def test_special_tokens_of_a_folder(tmp_path, file):
    save_folder(tmp_path)
    (tmp_path / "chat_template.jinja").write_text(
        "{{ bos_token }}{{ messages[0].content }}{{ eos_token }}", "utf-8-sig"
    )
    write_json(tmp_path / file, {"bos_token": "<s>", "eos_token": {"content": "<|im_end|>"}})
    write_json(tmp_path / "generation_config.json", {"eos_token_id": [7]})
    codec = scaleloom.TextCodec.read(tmp_path)
    assert codec.encode_chat(HI) == [BOS, *spell("hi"), END] and codec.stop_tokens == {7, END}
    write_json(tmp_path / file, {"eos_token": {"lstrip": False}})
    with pytest.raises(scaleloom.Error, match=f"'eos_token' in .*{file}' has no 'content'"):
        scaleloom.TextCodec.read(tmp_path)


@pytest.mark.parametrize(
    "file, value, message",
    [
        ("tokenizer.json", {"model": 1}, "no valid tokenizer"),
        ("tokenizer_config.json", [1], "not a JSON object"),
        ("tokenizer_config.json", {"chat_template": [{}]}, "no valid tokenizer"),
        ("generation_config.json", {"eos_token_id": [[1]]}, "not a token's number"),
    ],
)
def test_damaged_settings(tmp_path, file, value, message):
    write_json(save_folder(tmp_path) / file, value)
    with pytest.raises(scaleloom.Error, match=message):
        scaleloom.TextCodec.read(tmp_path)


def save_sentencepiece(folder, template, **options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXT.split("\n") * 9),
        model_writer=model,
        vocab_size=330,
        hard_vocab_limit=False,
        byte_fallback=True,
        num_threads=1,
        minloglevel=2,
        **options,
    )
    (folder / "tokenizer.model").write_bytes(model.getvalue())
    write_json(
        folder / "tokenizer_config.json",
        {"tokenizer_class": "LlamaTokenizer", "chat_template": template},
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def test_message_with_a_piece_that_has_no_other_spelling(tmp_path):
    reference = save_sentencepiece(
        tmp_path, "{{ messages[0].content }}<|im_end|>", user_defined_symbols=["<|im_end|>"]
    )
    codec = scaleloom.TextCodec.read(tmp_path)
    assert codec.encode_chat(HI) == reference.encode("hi<|im_end|>")
    with pytest.raises(scaleloom.Error, match="produces it from plain text"):
        codec.encode_chat([{"role": "user", "content": "<|im_end|>"}])


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
@pytest.mark.parametrize("rule", ["identity", "nmt_nfkc"])
def test_sentencepiece_model(tmp_path, kind, rule):
    reference = save_sentencepiece(
        tmp_path,
        "{{ bos_token }}the",
        model_type=kind,
        normalization_rule_name=rule,
        remove_extra_whitespaces=rule != "identity",
    )
    codec = scaleloom.TextCodec.read(tmp_path)
    for text in (TEXT, " the  gate ", "\ufb01ne \u00e9\t\u4e16"):
        tokens = reference.encode(text)
        assert codec.encode(text) == [1, *tokens]
        assert "".join(codec.decode(tokens)) == reference.decode(tokens)
    assert codec.stop_tokens == {2}
    assert "".join(map(reference.id_to_piece, codec.encode_chat(HI))) == "<s>the"


def test_bytes_that_are_not_utf8(tmp_path):
    reference = save_sentencepiece(tmp_path, "")
    codec, the = scaleloom.TextCodec.read(tmp_path), reference.encode("the")
    newline, lone = map(reference.piece_to_id, ("<0x0A>", "<0xC3>"))
    assert "".join(codec.decode([*the, newline, lone, *the])) == "the\n\ufffd the"
    assert "".join(codec.decode(the, after=[*the, lone])) == " the"


def test_vocabulary_and_merges(tmp_path):
    tokens = [*BYTES, "<|endoftext|>", "hi", "12"]
    write_json(tmp_path / "vocab.json", {token: index for index, token in enumerate(tokens)})
    (tmp_path / "merges.txt").write_text("#version: 0.2\nh i\n1 2\n")
    write_json(tmp_path / "config.json", {"model_type": "qwen2"})
    codec = scaleloom.TextCodec.read(tmp_path)
    assert codec.encode("hi12<|endoftext|>") == [257, *spell("12"), 256]
    assert codec.stop_tokens == {256}


@pytest.mark.parametrize(
    "special, ids, stops",
    [
        ("<s> <|eom_id|> <end_of_turn> <|end|> </s> <|file_sep|>", {}, {1, 2, 3, 4, 5}),
        ("<a> <b> <c> <d> <|fim_pad|>", {"eos": 256, "eot": 257, "fim_pad": 259}, {0, 1, 3}),
        ("<|end|> <|return|> <|call|>", {}, {1, 2}),
    ],
)
def test_gguf_end_tokens(tmp_path, special, ids, stops):
    path = save_gguf(tmp_path / "m.gguf", special=special.split(), **ids)
    expected = {256 + stop for stop in stops}
    assert scaleloom.TextCodec.read(path).stop_tokens == expected
    other = save_folder(tmp_path / "other")
    assert scaleloom.LanguageModel(path, tokenizer=other).text.stop_tokens == expected


@pytest.mark.parametrize(
    "pre, pieces",
    [
        ("gpt-2", "1234 aB ' S"),
        ("starcoder", "1 2 3 4 aB ' S"),
        ("qwen2", "1 2 3 4 aB 'S"),
        ("smaug-bpe", "123 4 aB 'S"),
        ("falcon", "123 4 aB ' S"),
        ("tekken", "1 2 3 4 a B 'S"),
        ("gpt-4o", "123 4 a B'S"),
    ],
)
def test_gguf_pre_tokenizers(tmp_path, pre, pieces):
    merges = ["1 2", "12 3", "123 4", "a B", "' S", "B 'S"]
    codec = scaleloom.TextCodec.read(save_gguf(tmp_path / "m.gguf", pre, merges=merges))
    assert list(codec.decode(codec.encode("1234aB'S"))) == pieces.split()
    with pytest.raises(scaleloom.Error, match="the pre-tokenizer 'novel' is not supported"):
        scaleloom.TextCodec.read(save_gguf(tmp_path / "other.gguf", "novel"))


@pytest.mark.parametrize(
    "name", ["llama-spm", "llama-bpe", "deepseek-coder", "deepseek-llm", "falcon", "mpt", "qwen2"]
)
def test_vectors_of_llama_cpp(name):
    paths = list(ROOT.glob(f"build/peer-*/*/vendor/llama.cpp/models/ggml-vocab-{name}.gguf"))
    if not paths:
        pytest.skip("unsupported: llama.cpp's source comes with ./dev bench or ./dev lint")
    codec = scaleloom.TextCodec.read(paths[0])
    texts = paths[0].with_suffix(".gguf.inp").read_bytes().decode()
    lines = paths[0].with_suffix(".gguf.out").read_text().splitlines()
    for text, line in zip(texts.split("\n__ggml_vocab_test__\n")[:-1], lines, strict=True):
        assert codec.encode(text) == codec.prefix + [int(token) for token in line.split()], text


def test_split_gguf_from_the_hub(tmp_path, monkeypatch):
    whole = save_gguf(tmp_path / "m.gguf")
    reader = gguf.GGUFReader(whole)
    (tmp_path / "hub").mkdir()
    writer = gguf.GGUFWriter(tmp_path / "hub" / "m.gguf", "llama", split_max_tensors=8)
    for key, field in reader.fields.items():
        if key.startswith(("llama.", "tokenizer.")):
            writer.add_key_value(key, field.contents(), field.types[0])
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    def download(repository, file):
        assert repository == "owner/model"
        os.renames(tmp_path / "hub" / file.removeprefix("q8/"), tmp_path / file)
        return tmp_path / file

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    model = scaleloom.LanguageModel("owner/model/q8/m-00002-of-00003.gguf")
    expected = scaleloom.LanguageModel(whole).generate("hi", 8, chat=False)
    assert list(model.generate("hi", 8, chat=False)) == list(expected)
