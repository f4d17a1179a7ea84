"""The presets' models with random weights, and images to run them on, for a machine with no hub.

Each has the layers of the published model, so it takes as long. It is saved in a hub cache under
the published name, where the presets find it. Vocabularies are single letters.
"""

import json
import string
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as hf
from PIL import Image, ImageDraw
from safetensors.torch import save_file
from skimage import data
from torchvision.models import get_model

from labelwright.core.items import fingerprint

# The closed-set detectors know the first two.
CLASSES = ("person", "car", "widget")
_LABELS = dict(enumerate(["person", "car", *(f"class {number}" for number in range(78))]))
_COLOURS = ((220, 40, 40), (40, 200, 60), (50, 70, 230))
_SYMBOLS = string.ascii_lowercase + string.digits + ",:-'"


def _tower(width: int, layers: int, heads: int, inner: int, small: bool) -> dict[str, int]:
    sizes = (64, 1, 1, 64) if small else (width, layers, heads, inner)
    names = ("hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size")
    return dict(zip(names, sizes, strict=True))


def _scattered(model: torch.nn.Module) -> Any:
    """Freshly made layers are nearly zero, and would give every box the same answer."""
    for name, weights in model.requires_grad_(False).named_parameters():
        if weights.ndim == 2 and "embedding" not in name:
            weights.normal_(std=0.7 * weights.shape[1] ** -0.5)
    return model.eval()


def _bert_tokenizer() -> Any:
    # Grounding DINO finds the ends of phrases by BERT's own ids.
    tokens = [f"[unused{index}]" for index in range(1030)]
    tokens[0], tokens[1012], tokens[1029] = "[PAD]", ".", "?"
    tokens[100:104] = ["[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    tokens += [start + symbol for symbol in _SYMBOLS for start in ("", "##")]
    return hf.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})


def _owl(kind: str, side: int, patch: int, small: bool) -> list[Any]:
    tokens = [symbol + end for symbol in _SYMBOLS for end in ("", "</w>")]
    tokens += ["<|startoftext|>", "<|endoftext|>"]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = hf.CLIPTokenizer(vocab=vocabulary, model_max_length=32)
    side = 6 * patch if small else side
    text = _tower(512, 12, 8, 2048, small)
    config = getattr(hf, f"{kind}Config")(
        text_config=text | {"vocab_size": len(tokens), "max_position_embeddings": 32},
        vision_config=_tower(768, 12, 12, 3072, small) | {"image_size": side, "patch_size": patch},
        projection_dim=text["hidden_size"],
    )
    model = _scattered(getattr(hf, f"{kind}ForObjectDetection")(config))
    pixels = getattr(hf, f"{kind}ImageProcessor")(size={"height": side, "width": side})
    # About ten boxes an image are made to score well, as in a photo.
    model.box_head.dense2.weight *= 0.3
    head = model.class_head
    head.logit_scale.weight.zero_()
    head.logit_scale.bias.fill_(4)
    sample = pixels(scene(np.random.default_rng(0))[0], return_tensors="pt").pixel_values
    shifts = model.image_embedder(sample)[0].flatten(0, 2) @ head.logit_shift.weight[0]
    factor = 0.4 / shifts.std()
    head.logit_shift.weight *= factor
    head.logit_shift.bias.fill_(-0.3 - factor * shifts.topk(10).values[-1])
    return [model, getattr(hf, f"{kind}Processor")(pixels, tokenizer)]


def _detr(small: bool) -> list[Any]:
    backbone = {"model_type": "timm_backbone", "backbone": "resnet18" if small else "resnet50"}
    sizes = {"encoder_layers": 1, "decoder_layers": 1} if small else {}
    config = hf.DetrConfig(
        backbone_config=backbone | {"out_indices": [1, 2, 3, 4]}, id2label=_LABELS, **sizes
    )
    size = {"shortest_edge": 64 if small else 800, "longest_edge": 1333}
    return [_scattered(hf.DetrForObjectDetection(config)), hf.DetrImageProcessor(size=size)]


def _d_fine(small: bool) -> list[Any]:
    extra_large = {
        "stem_channels": [3, 32, 64],
        "stage_in_channels": [64, 128, 512, 1024],
        "stage_mid_channels": [64, 128, 256, 512],
        "stage_num_blocks": [1, 2, 5, 2],
    }
    backbone = hf.HGNetV2Config(out_indices=[2, 3, 4], **({} if small else extra_large))
    sizes = {"encoder_hidden_dim": 384, "encoder_ffn_dim": 2048, "decoder_in_channels": [384] * 3}
    sizes = {"decoder_layers": 2, "num_queries": 8} if small else sizes
    model = hf.DFineForObjectDetection(
        hf.DFineConfig(backbone_config=backbone, id2label=_LABELS, **sizes)
    )
    side = 64 if small else 640
    return [_scattered(model), hf.RTDetrImageProcessor(size={"height": side, "width": side})]


def _grounding_dino(small: bool) -> list[Any]:
    tokenizer = _bert_tokenizer()
    text = {"model_type": "bert", "vocab_size": len(tokenizer)} | _tower(768, 12, 12, 3072, small)
    sizes: dict[str, Any] = {"text_config": text}
    if small:
        swin = hf.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, out_indices=[2, 3, 4])
        sizes |= {"backbone_config": swin, "encoder_layers": 1, "decoder_layers": 2}
        sizes["num_queries"] = 8
    model = _scattered(hf.GroundingDinoForObjectDetection(hf.GroundingDinoConfig(**sizes)))
    model.model.decoder.layer_norm.weight.fill_(0.2)
    size = {"shortest_edge": 64 if small else 800, "longest_edge": 1333}
    return [model, hf.GroundingDinoProcessor(hf.GroundingDinoImageProcessor(size=size), tokenizer)]


def _siglip(shape: tuple[int, int, int, int], side: int, small: bool) -> list[Any]:
    tokenizer, tower = _bert_tokenizer(), _tower(*shape, small)
    # Prompts are embedded once, so the text tower is kept shallow.
    text = tower | {"vocab_size": len(tokenizer), "num_hidden_layers": 1}
    config = hf.SiglipConfig(text_config=text, vision_config=tower | {"image_size": side})
    pixels = hf.SiglipImageProcessor(size={"height": side, "width": side})
    return [_scattered(hf.SiglipModel(config)), tokenizer, pixels]


def _sam(large: bool, small: bool) -> list[Any]:
    vision: dict[str, Any] = {}
    if large and not small:
        widths = [144, 288, 576, 1152]
        hiera = hf.Sam2HieraDetConfig(
            hidden_size=144,
            embed_dim_per_stage=widths,
            blocks_per_stage=[2, 6, 36, 4],
            num_attention_heads_per_stage=[2, 4, 8, 16],
            global_attention_blocks=[23, 33, 43],
            window_size_per_stage=[8, 4, 16, 8],
        )
        vision = {"backbone_config": hiera, "backbone_channel_list": widths[::-1]}
    config = hf.Sam2Config(vision_config=hf.Sam2VisionConfig(**vision))
    return [_scattered(hf.Sam2Model(config)), hf.Sam2Processor(hf.Sam2ImageProcessor())]


def _sentence_encoder(small: bool) -> list[Any]:
    tokenizer = _bert_tokenizer()
    config = hf.BertConfig(vocab_size=len(tokenizer), **_tower(384, 6, 12, 1536, small))
    return [_scattered(hf.BertModel(config)), tokenizer]


def _entailment(small: bool) -> list[Any]:
    tokenizer = _bert_tokenizer()
    config = hf.DebertaV2Config(
        vocab_size=len(tokenizer),
        id2label={0: "entailment", 1: "not_entailment"},
        relative_attention=True,
        position_buckets=256,
        pos_att_type=["p2c", "c2p"],
        share_att_key=True,
        norm_rel_ebd="layer_norm",
        position_biased_input=False,
        pooler_hidden_size=64 if small else 768,
        **_tower(768, 12, 12, 3072, small),
    )
    return [_scattered(hf.DebertaV2ForSequenceClassification(config)), tokenizer]


def _dinov2(small: bool) -> list[Any]:
    config = hf.Dinov2Config(image_size=518, **_tower(384, 12, 6, 1536, False))
    return [hf.Dinov2Model(config), hf.BitImageProcessor()]


class _ResNet:
    def __init__(self, depth: int, small: bool) -> None:
        self._name = "resnet18" if small else f"resnet{depth}"

    def save_pretrained(self, folder: Path) -> None:
        save_file(get_model(self._name).state_dict(), folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps({"architecture": self._name}))


MODELS: dict[str, Callable[[bool], list[Any]]] = {
    "google/owlvit-base-patch32": partial(_owl, "OwlViT", 768, 32),
    "google/owlv2-base-patch16-ensemble": partial(_owl, "Owlv2", 960, 16),
    "facebook/detr-resnet-50": _detr,
    "ustc-community/dfine-xlarge-obj2coco": _d_fine,
    "IDEA-Research/grounding-dino-tiny": _grounding_dino,
    "google/siglip2-base-patch16-224": partial(_siglip, (768, 12, 12, 3072), 224),
    "google/siglip2-so400m-patch16-256": partial(_siglip, (1152, 27, 16, 4304), 256),
    "facebook/sam2.1-hiera-tiny": partial(_sam, False),
    "facebook/sam2.1-hiera-large": partial(_sam, True),
    "sentence-transformers/all-MiniLM-L6-v2": _sentence_encoder,
    "MoritzLaurer/deberta-v3-base-zeroshot-v2.0": _entailment,
    "facebook/dinov2-small": _dinov2,
    "timm/resnet18.a1_in1k": lambda small: [_ResNet(18, small)],
    "timm/resnet50.a1_in1k": lambda small: [_ResNet(50, small)],
}


def write(name: str, folder: Path, *, small: bool = False) -> None:
    """Write one of MODELS to a folder. A `small` one has fewer and narrower layers."""
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    for part in MODELS[name](small):
        part.save_pretrained(folder)


def save(name: str, hub_cache: Path, *, small: bool = False) -> None:
    """Put one of MODELS in a hub cache, unless it is there."""
    revision = fingerprint("random", name, small).ljust(40, "0")[:40]
    repository = hub_cache / f"models--{name.replace('/', '--')}"
    if (repository / "refs").exists():
        return
    write(name, repository / "snapshots" / revision, small=small)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(revision)


def scene(random: np.random.Generator) -> tuple[Image.Image, list[tuple[int, list[int]]]]:
    """Part of a photo at 640 x 480, with six discs on it, and each disc's class and `xywh`."""
    left, top = random.integers(100, size=2).tolist()
    image = Image.fromarray(data.astronaut()[top : top + 300, left : left + 400] // 2)
    image, objects = image.resize((640, 480)), []
    for cell in random.choice(12, 6, replace=False).tolist():
        kind, side = int(random.integers(len(CLASSES))), int(random.integers(40, 110))
        x, y = (160 * at + int(random.integers(160 - side)) for at in (cell % 4, cell // 4))
        ImageDraw.Draw(image).ellipse((x, y, x + side, y + side), _COLOURS[kind])
        objects.append((kind, [x, y, side, side]))
    return image, objects


def save_scenes(folder: Path, count: int, seed: int = 0) -> Path:
    """Write scenes to `folder/images`, and give the COCO file of their discs."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    random, images, boxes = np.random.default_rng(seed), [], []
    for number in range(count):
        image, objects = scene(random)
        image.save(folder / "images" / (name := f"{seed}-{number}.jpg"))
        images.append({"id": number, "file_name": name, "width": 640, "height": 480})
        boxes += [{"image_id": number, "category_id": kind, "bbox": box} for kind, box in objects]
    content = {
        "images": images,
        "annotations": [box | {"id": number} for number, box in enumerate(boxes)],
        "categories": [{"id": number, "name": name} for number, name in enumerate(CLASSES)],
    }
    (folder / "annotations.json").write_text(json.dumps(content))
    return folder / "annotations.json"
