"""The baselines: OWL-ViT through transformers, as its documentation shows. Prints the boxes.

python benchmarks/plain_owl.py call|pipeline CLASSES IMAGE...
"""

import json
import sys
import time
from pathlib import Path

import torch
from PIL import Image
from torchvision.ops import batched_nms, box_convert
from transformers import AutoModelForZeroShotObjectDetection, AutoProcessor, pipeline

MODEL = "google/owlvit-base-patch32"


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
    run = {"call": plain_call, "pipeline": pipeline_seconds}[way]
    print(json.dumps(run(names.split(","), list(map(Path, files)))))
