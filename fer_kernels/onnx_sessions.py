"""Create single-threaded ONNX Runtime sessions."""

import onnxruntime

LOG_SEVERITY_FATAL = 4


def open_session(model_bytes: bytes) -> onnxruntime.InferenceSession:
    """Create a CPU session that runs on the calling thread. Several threads may call it concurrently.

    The graphs are small, so processing images in parallel uses the cores better than parallelism within one graph.

    Args:
        model_bytes: The serialized model. Loading from bytes prevents a graph from referencing external data files.

    Returns:
        The session.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it would cache an allocation plan for every input shape
    options.log_severity_level = LOG_SEVERITY_FATAL
    return onnxruntime.InferenceSession(model_bytes, options, providers=["CPUExecutionProvider"])
