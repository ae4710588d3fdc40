"""Face detection, cropping and tracking. Only `mtcnn_export` imports torch."""
