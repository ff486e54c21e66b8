"""Runs a Hugging Face detector on images, and publishes each as a frame of one stream."""

import argparse

from PIL import Image

from streamfuse import Detections, Publisher


def hugging_face(model):
    """A function from an image to its Detections. Replace this to run any other detector."""
    from transformers import pipeline

    detector = pipeline("object-detection", model=model)
    names = detector.model.config.id2label

    def detect(image):
        # A low threshold, since a doubtful box still counts when another source confirms it.
        found = detector(image, threshold=0.05)
        return Detections(
            [[each["box"][edge] for edge in ("xmin", "ymin", "xmax", "ymax")] for each in found],
            [each["score"] for each in found],
            [each["label"] for each in found],
            names,
        )

    return detect


def main(load=hugging_face):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="+")
    parser.add_argument("--servers", default="localhost:9092")
    parser.add_argument("--topic", default="detections.detr")
    parser.add_argument("--stream", default="dock-east")
    parser.add_argument("--model", default="facebook/detr-resnet-50")
    options = parser.parse_args()

    detect = load(options.model)
    with Publisher(options.servers, options.topic, version=options.model) as publisher:
        for frame, path in enumerate(options.images):
            image = Image.open(path).convert("RGB")
            found = detect(image)
            publisher.publish(options.stream, frame, found, width=image.width, height=image.height)
            print(f"frame {frame}: {len(found)} boxes in {path}")


if __name__ == "__main__":
    main()
