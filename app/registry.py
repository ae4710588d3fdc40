"""The models that a client can select."""

from fer_kernels import resources
from fer_kernels.errors import UserError
from fer_kernels.inference import Recognizer


class ModelRegistry:
    """Loads every model at startup, so that a model name from a client is never used as a path.

    Args:
        default_model: The name of a bundled model, or the path of an `.onnx` file to serve in addition to the bundled
            models. None selects `resources.DEFAULT_MODEL`.

    Attributes:
        default_name: The name of the model for requests that do not specify one.
        names: The names of all models, starting with `default_name`.

    Raises:
        UserError: If `default_model` does not exist or is not a valid model file.
    """

    def __init__(self, default_model: str | None) -> None:
        bundled_paths = resources.list_models()
        self._recognizers = {name: Recognizer(path) for name, path in bundled_paths.items()}
        self.default_name = resources.DEFAULT_MODEL
        if default_model is not None:
            recognizer = Recognizer(default_model)
            path = recognizer.model.path
            is_bundled = bundled_paths.get(default_model) == path
            # The suffix prevents a name collision with a bundled model.
            self.default_name = default_model if is_bundled else f"{path.stem}.onnx"
            self._recognizers[self.default_name] = recognizer
        self.names = sorted(self._recognizers, key=lambda name: name != self.default_name)

    def get_recognizer(self, name: str | None) -> Recognizer:
        """Look up a model by name.

        Args:
            name: One of `names`. None or an empty string selects the default model.

        Returns:
            The model's recognizer, which is shared by all requests.

        Raises:
            UserError: If `name` is not in `names`.
        """
        name = name or self.default_name
        if name not in self.names:
            raise UserError(f"model must be one of {', '.join(self.names)}, got {name!r}")
        return self._recognizers[name]
