"""SAM 2's ONNX graphs give what transformers' model gives."""

import numpy as np
import torch
from PIL import Image

from labelwright.detection.steps.presets import SEGMENTER
from labelwright.sources.calibration import calibration_images
from labelwright.sources.checkpoint import locate
from labelwright.sources.protocol import Runtime
from labelwright.sources.sam2.graph import MEAN, STD
from labelwright.sources.sam2.refiner import load_sam2
from labelwright.sources.sam2.segmenter import Sam2Segmenter

SIDE = 256


def test_the_graphs_and_the_gpus_encoder_agree_with_transformers():
    checkpoint, runtime = locate(SEGMENTER), Runtime(int8=False)
    (pixels,), box = calibration_images(1, SIDE), np.array([40.0, 60, 180, 200])
    ours = Sam2Segmenter(checkpoint, SIDE, runtime)
    encoded = ours.encode(Image.fromarray(pixels), (0, 0, SIDE, SIDE))
    earlier = ours.read_clicks(encoded, np.zeros((0, 2)), [], box).logits[0]
    readings = ours.read_clicks(encoded, np.array([[100.0, 90]]), [False], box, earlier)

    # It moves a prompt by half of its own pixel, and ours by half of one at 1024 px.
    shift = 0.5 * SIDE / 1024 - 0.5
    theirs = load_sam2(checkpoint, SIDE, runtime)(
        pixel_values=torch.tensor((pixels / 255 - MEAN) / STD).permute(2, 0, 1)[None].float(),
        input_boxes=torch.tensor(box[None, None]).float() + shift,
        input_points=torch.tensor([[[[100.0, 90]]]]) + shift,
        input_labels=torch.zeros(1, 1, 1).long(),
        input_masks=torch.tensor(earlier[None, None]),
    )
    np.testing.assert_allclose(readings.logits[1:], theirs.pred_masks[0, 0], atol=0.01)
    np.testing.assert_allclose(readings.qualities[1:], theirs.iou_scores[0, 0], atol=0.001)

    wide = np.ascontiguousarray(pixels[:96, :160])
    for on_torch, on_onnx in zip(ours._torch_encoder()(wide), ours._encoder()(wide), strict=True):
        np.testing.assert_allclose(on_torch, on_onnx, atol=0.01)
