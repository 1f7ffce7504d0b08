"""A detector's regions, and bottom-up feature files, in place of the grid."""

import base64
import json

import numpy as np
import pytest
import tiny_backbone
import torch
import transformers
from conftest import quick_train
from paper.test_systems import SHORT, assert_it_loads
from PIL import Image
from runs.test_training import same_files
from torch.testing import assert_close
from vision.test_vision import noise

import fewcap
from fewcap import FewcapError
from fewcap.paper.labels import Labeller
from fewcap.paper.regions.bottom_up import usual_count
from fewcap.paper.regions.detector import Detector, suppress
from fewcap.settings.registry import open_regions
from fewcap.sources.words.inputs import Inputs
from fewcap.vision.detections import Detections

SETTINGS = {"method": "wgm", "config": {**SHORT, "model": {"regions": 6}}}


def regions_of(number):
    """From three to eight boxes in a 224-pixel image, with their features."""
    draw = np.random.default_rng(number)
    count = draw.integers(3, 9)
    return np.sort(draw.integers(0, 224, (count, 4))).astype("<f4"), draw.random((count, 10), np.float32)


def line(number, wrap="{}"):
    arrays = [wrap.format(base64.b64encode(array.tobytes()).decode()) for array in regions_of(number)]
    return "\t".join([str(number), "224", "224", str(len(regions_of(number)[0])), *arrays]) + "\r\n"


def write_table(path, numbers):
    path.write_text("".join(map(line, numbers)), newline="")
    return path


def read(path, images, count=8):
    return torch.stack(list(open_regions(str(path), count).find(images)))


def test_every_layout_of_bottom_up_features_gives_the_same_regions(tmp_path):
    images = [tmp_path / name for name in ("COCO_val2014_000000000042.jpg", "7.jpg", "000.png")]
    for folder in ("bu_att", "bu_box", "parts"):
        (tmp_path / folder).mkdir()
    for image, number in zip(images, (42, 7, 0), strict=True):
        Image.new("RGB", (224, 224)).save(image)
        np.save(tmp_path / f"bu_box/{number}.npy", regions_of(number)[0])
        np.savez_compressed(tmp_path / f"bu_att/{number}.npz", feat=regions_of(number)[1])
        write_table(tmp_path / f"parts/train.tsv.{number}", [number])
    header = "\ufeffimage_id\timage_w\timage_h\tnum_boxes\tboxes\tfeatures\n"
    (tmp_path / "python3.tsv").write_text(header + "".join(line(n, "b'{}'") for n in (0, 7, 42)) + "\n", "utf-8")
    wanted = read(write_table(tmp_path / "clean.tsv", (0, 7, 42)), images)
    for path in ("bu_att", "parts", "python3.tsv"):
        assert torch.equal(read(tmp_path / path, images), wanted)

    found, (boxes, features) = Detections(wanted.numpy(), np.arange(3)).read([0]), regions_of(42)
    assert_close(found.features[found.real], torch.tensor(np.vstack([features.mean(0), features])), atol=1e-3, rtol=0)
    assert_close(found.boxes[found.real][1:], torch.tensor(boxes / 224), atol=1e-3, rtol=0)
    view = Detections(wanted.numpy(), np.arange(3)).read([0, 1, 2], 1)
    assert_close(view.boxes[0, 1, [2, 1, 0, 3]], (found.boxes[0, 1] - torch.tensor([1, 0, 1, 0])).abs())
    assert not view.real[:, 5].any() and view.real[:, 1:4].all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (line(1), "has no regions for 2.jpg"),
        (line(1) + line(2)[:-30], "cannot read the regions of 2"),
        (line(1) + "2\ta caption\n", "has 2 columns"),
        (line(2).replace("\t224\t", "\tnan\t", 1), "is not a number"),
        ("", "holds no bottom-up features"),
    ],
    ids=["absent", "cut", "columns", "nan", "empty"],
)
def test_a_fault_in_a_feature_file_is_named(tmp_path, text, message):
    (tmp_path / "regions.tsv").write_text(text)
    with pytest.raises(FewcapError, match=message):
        read(tmp_path / "regions.tsv", [tmp_path / "2.jpg"])


def test_a_model_of_bottom_up_features_captions_from_them_wherever_they_are(scenes, tmp_path, cli):
    for name, numbers in (("a", range(70)), ("b", reversed(range(80)))):
        table = write_table(tmp_path / f"{name}.tsv", numbers)
        model = quick_train(scenes.images, scenes.captions, tmp_path / name, captioner="ort", regions=table, **SETTINGS)
    assert same_files(tmp_path / "a", tmp_path / "b") == [True, True, False, True]  # model.json names the file
    assert_it_loads(tmp_path / "a", scenes)
    Image.open(scenes.images / "000.png").save(new := tmp_path / "75.png")
    assert "has no regions for 75.png" in cli("caption", tmp_path / "a", new).err
    assert json.loads(cli("caption", tmp_path / "a", new, "--regions", table).out)["caption"] == model.caption([new])[0]
    with pytest.raises(FewcapError, match="give it paths"):
        model.caption([Image.open(new)])


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    tiny_backbone.write(folder := tmp_path_factory.mktemp("detector"), "owlvit")
    return folder


def test_the_detector_gives_the_boxes_and_labels_of_transformers_own_pipeline(detector):
    image, classes = Image.fromarray(noise(0)), ["dog", "cat", "sofa"]
    pixels = transformers.OwlViTImageProcessorPil.from_pretrained(detector)(image, return_tensors="pt")
    texts = [f"a photo of a {name}" for name in classes]
    tokens = transformers.AutoTokenizer.from_pretrained(detector)(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        model = transformers.OwlViTForObjectDetection.from_pretrained(detector)
        output = model(tokens["input_ids"], pixels["pixel_values"], tokens["attention_mask"])
    confidence, names = output.logits[0].sigmoid().max(1)
    boxes = transformers.image_transforms.center_to_corners_format(output.pred_boxes[0])
    kept = suppress(boxes, confidence, 5)
    (rows,) = Detector(str(detector), None, 5, classes).find([image])
    wanted = [boxes.clamp(0, 1), names[:, None], confidence[:, None], output.image_embeds[0].flatten(0, 1)]
    assert_close(rows.float(), torch.cat(wanted, dim=1)[kept], atol=5e-3, rtol=0)


def test_a_box_gives_way_to_a_surer_one_that_it_mostly_covers():
    boxes = torch.tensor([[0, 0, 1, 1], [0, 0, 1, 0.9], [0, 0, 1, 0.3], [2, 2, 3, 3]])
    assert [suppress(boxes, torch.tensor([0.5, 0.9, 0.4, 0.1]), count) for count in (2, 9)] == [[1, 2], [1, 2, 3]]


def test_a_detectors_labels_are_words_once_each_with_their_surest_regions():
    labeller = Labeller(*torch.empty(3, 0), classes=torch.tensor([7, 0, 9]))  # the vocabulary lacks class 1
    classes, confidence = torch.tensor([[0, 2, 1, 2, 0]]), torch.tensor([[0, 0.75, 0.6, 0.5, 0.25]])
    found = labeller.name(Inputs.of(torch.zeros(1, 5, 3)), classes, confidence)
    assert [part[0, :3].tolist() for part in (found.labels, found.places, found.confidence)] == [
        [9, 7, 0],
        [1, 4, 0],
        [0.75, 0.25, 0],
    ]


def test_a_model_of_a_detectors_regions_and_labels_captions_new_images(scenes, detector, tmp_path):
    model = quick_train(scenes.images, scenes.captions, tmp_path, captioner="ancaption", regions=detector, **SETTINGS)
    assert_it_loads(tmp_path, scenes)
    assert model.caption([Image.open(scenes.images / "000.png")]) == model.caption([scenes.images / "000.png"])
    with pytest.raises(FewcapError, match="kind of regions"):
        fewcap.load(tmp_path, regions=write_table(tmp_path / "other.tsv", [0])).caption([scenes.images / "000.png"])


def test_regions_are_put_in_order_of_confidence_where_a_file_gives_it(tmp_path, caplog):
    (boxes, features), image = regions_of(1), tmp_path / "1.jpg"
    confidence = np.random.default_rng(0).random(len(boxes), np.float32)
    arrays = [base64.b64encode(array.tobytes()).decode() for array in (confidence, boxes, features)]
    cells = ["1", "224", "224", "", arrays[0], "", "", str(len(boxes)), *arrays[1:]]
    (tmp_path / "scored.tsv").write_text("\t".join(cells))
    found = read(tmp_path / "scored.tsv", [image], 2)[0, :, 6:]
    assert np.allclose(found, features[np.argsort(-confidence)[:2]], atol=1e-3) and not caplog.text
    read(write_table(tmp_path / "plain.tsv", [1]), [image], 2)
    assert "the first 2 are kept" in caplog.text


def test_by_default_every_region_of_an_adaptive_file_is_kept(tmp_path):
    for count, wanted in ((36, 36), (37, 100)):
        (tmp_path / "a.tsv").write_text(f"1\t224\t224\t{count}\tAAAA\tAAAA\n")
        assert usual_count(str(tmp_path / "a.tsv")) == wanted
