"""Merge COCO files and write YOLO labels with one peer. `merging.py` runs this in the peers' venv.

python benchmarks/peer_merging.py PEER OUT SIZES FILE...
"""

import json
import logging
import sys
from importlib.metadata import version
from pathlib import Path


def with_datumaro(out: Path, _: Path, files: list[Path]) -> None:
    """Of its routes this was the quickest; `StreamDataset` took four times as long."""
    import datumaro as dm

    logging.disable(logging.WARNING)  # Or it spends its time warning of each box with no mask.
    parts = [dm.Dataset.import_from(str(file), "coco_instances") for file in files]
    dm.HLOps.merge(*parts, merge_policy="exact").export(str(out), "yolo", save_media=False)


def with_supervision(out: Path, sizes: Path, files: list[Path]) -> None:
    """`as_yolo` decodes every image for its size. This is its loop, with the sizes given."""
    import supervision as sv
    from supervision.dataset.formats.yolo import detections_to_yolo_annotations, save_data_yaml
    from supervision.io.file import save_text_file

    merged = sv.DetectionDataset.merge(
        [
            sv.DetectionDataset.from_coco(str(out / "images"), str(file), use_iscrowd=False)
            for file in files
        ]
    )
    shapes = json.loads(sizes.read_bytes())
    out.mkdir()
    for path, detections in merged.annotations.items():
        stem = Path(path).stem
        lines = detections_to_yolo_annotations(detections, shapes[stem])
        save_text_file(lines, f"{out}/{stem}.txt")
    save_data_yaml(str(out / "data.yaml"), merged.classes)


if __name__ == "__main__":
    peer, out, sizes, *files = sys.argv[1:]
    merge = {"datumaro": with_datumaro, "supervision": with_supervision}[peer]
    merge(Path(out), Path(sizes), list(map(Path, files)))
    print(json.dumps(version(peer)))
