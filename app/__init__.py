"""The Gradio demo, installed as `fer_kernels.app`.

Modules in this package import each other with relative imports, because mypy analyzes the directory under the name
`app`. See `stubs/fer_kernels/app.pyi`.
"""
