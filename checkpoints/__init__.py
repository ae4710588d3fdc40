"""The bundled models and their checkpoints, installed as `fer_kernels.checkpoints`."""
