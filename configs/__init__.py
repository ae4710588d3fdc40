"""The bundled training configs and study specs, installed as `fer_kernels.configs`."""
