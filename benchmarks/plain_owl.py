"""The baselines: OWL-ViT through transformers, as its documentation shows. Prints the boxes.

python benchmarks/plain_owl.py call|pipeline|all CLASSES IMAGE...
"""

import json
import sys
import time
from pathlib import Path

import torch
from PIL import Image
from torchvision.ops import batched_nms, box_convert
from transformers import AutoModel, AutoModelForZeroShotObjectDetection, AutoProcessor, pipeline

MODEL = "google/owlvit-base-patch32"
NAMER = "google/siglip2-base-patch16-224"


def plain_call(classes: list[str], paths: list[Path]) -> list[dict]:
    processor = AutoProcessor.from_pretrained(MODEL)
    model = AutoModelForZeroShotObjectDetection.from_pretrained(MODEL)
    prompts, found = [[f"a photo of a {name}" for name in classes]], []
    for path in paths:
        image = Image.open(path).convert("RGB")
        with torch.inference_mode():
            outputs = model(**processor(text=prompts, images=image, return_tensors="pt"))
        (result,) = processor.post_process_grounded_object_detection(
            outputs, threshold=0.004, target_sizes=[image.size[::-1]]
        )
        boxes = box_convert(result["boxes"], "xyxy", "xywh").tolist()
        for row in batched_nms(result["boxes"], result["scores"], result["labels"], 0.5):
            name, score = classes[result["labels"][row]], result["scores"][row].item()
            found.append({"file": path.name, "name": name, "bbox": boxes[row], "score": score})
    return found


def every_model(classes: list[str], paths: list[Path]) -> list[dict]:
    """The models of `standard`: then DETR on each image, and SigLIP 2 on each likely box."""
    found = plain_call(classes, paths)
    detect = pipeline("object-detection", model="facebook/detr-resnet-50")
    processor, model = AutoProcessor.from_pretrained(NAMER), AutoModel.from_pretrained(NAMER)
    prompts = [f"a photo of a {name}." for name in classes]
    with torch.inference_mode():
        tokens = processor(text=prompts, padding="max_length", max_length=64, return_tensors="pt")
        texts = model.text_model(**tokens).pooler_output
        for path in paths:
            image = Image.open(path).convert("RGB")
            detect(image)
            own = [box for box in found if box["file"] == path.name and box["score"] >= 0.1]
            if crops := [
                image.crop((x, y, x + w, y + h)) for x, y, w, h in (b["bbox"] for b in own)
            ]:
                vectors = model.vision_model(**processor(images=crops, return_tensors="pt"))
                for box, best in zip(own, (vectors.pooler_output @ texts.T).argmax(1), strict=True):
                    box["name"] = classes[best]
    return found


def pipeline_seconds(classes: list[str], paths: list[Path]) -> float:
    """For each image, once the model is loaded and warm."""
    detect = pipeline("zero-shot-object-detection", model=MODEL)
    detect(str(paths[0]), candidate_labels=classes[:1])
    started = time.perf_counter()
    for path in paths:
        detect(str(path), candidate_labels=classes)
    return (time.perf_counter() - started) / len(paths)


if __name__ == "__main__":
    way, names, *files = sys.argv[1:]
    run = {"call": plain_call, "pipeline": pipeline_seconds, "all": every_model}[way]
    print(json.dumps(run(names.split(","), list(map(Path, files)))))
