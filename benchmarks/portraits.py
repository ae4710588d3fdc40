"""Measure a model on paired studio portraits: its ranking of smiles, and its predictions under drawn face masks.

    python benchmarks/portraits.py PORTRAITS [--model ferplus]

PORTRAITS contains `neutral/` and `happy/`, with the same file name for each person. The masks are drawn on the full
portrait before detection, and are independent of the `face_mask` augmentation.
"""

import argparse
import itertools
from pathlib import Path

from PIL import Image, ImageDraw

from fer_kernels import Face, Recognizer

# Coordinates are (x, y) fractions of the detected face box.
POLYGON_MASK = [(0.5, 0.48), (1.0, 0.58), (0.95, 0.85), (0.7, 1.03), (0.3, 1.03), (0.05, 0.85), (0.0, 0.58)]
MASK_BOUNDS = [(0.03, 0.52), (0.97, 1.03)]
MASK_SHAPES = "polygon", "ellipse", "rectangle"
MASK_COLORS = {"black": "#000000", "blue": "#8fc3e6", "white": "#f5f5f5"}


def draw_mask(portrait: Image.Image, face: Face, shape: str, color: str) -> Image.Image:
    """Return a copy of `portrait` in which a mask covers the nose and mouth of `face`."""
    x1, y1, x2, y2 = face.box
    fractions = POLYGON_MASK if shape == "polygon" else MASK_BOUNDS
    points = [(x1 + x * (x2 - x1), y1 + y * (y2 - y1)) for x, y in fractions]
    masked_portrait = portrait.copy()
    getattr(ImageDraw.Draw(masked_portrait), shape)(points, fill=color)
    return masked_portrait


def print_mask_results(recognizer: Recognizer, portraits: list[Image.Image], faces: list[Face]) -> None:
    """Print, for each mask, how many neutral portraits get another label with and without `uncertain`."""
    print(f"{'mask':18}{'detected':>10}{'other label':>13}{'and not uncertain':>19}")
    for (color_name, color), shape in itertools.product(MASK_COLORS.items(), MASK_SHAPES):
        masked_portraits = (draw_mask(*pair, shape, color) for pair in zip(portraits, faces, strict=True))
        detected = [predictions[0] for predictions in map(recognizer.predict, masked_portraits) if predictions]
        mislabeled = [face for face in detected if face.expression != "neutral"]
        unflagged_count = sum(not face.uncertain for face in mislabeled)
        print(f"{f'{color_name} {shape}':18}{len(detected):10}{len(mislabeled):13}{unflagged_count:19}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("portraits", type=Path, help="the directory that contains neutral/ and happy/")
    parser.add_argument("--model", default="ferplus", help="a bundled model name or an ONNX file")
    args = parser.parse_args()
    recognizer = Recognizer(args.model)
    neutral_paths = sorted((args.portraits / "neutral").iterdir())
    neutral_portraits = [Image.open(path).convert("RGB") for path in neutral_paths]
    neutral_faces = [recognizer.predict(portrait)[0] for portrait in neutral_portraits]
    smiling_faces = [recognizer.predict(args.portraits / "happy" / path.name)[0] for path in neutral_paths]

    pairs = zip(smiling_faces, neutral_faces, strict=True)
    ranked_count = sum(smiling.probabilities["happy"] > neutral.probabilities["happy"] for smiling, neutral in pairs)
    print(f"people: {len(neutral_paths)}")
    print(f"neutral portraits labeled neutral: {sum(face.expression == 'neutral' for face in neutral_faces)}")
    print(f"smiling portraits labeled happy: {sum(face.expression == 'happy' for face in smiling_faces)}")
    print(f"smiling portrait has the higher probability of happy: {ranked_count}")
    print_mask_results(recognizer, neutral_portraits, neutral_faces)


if __name__ == "__main__":
    main()
