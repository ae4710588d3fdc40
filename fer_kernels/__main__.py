"""The entry point for `python -m fer_kernels`."""

from fer_kernels.cli.main import run

if __name__ == "__main__":
    run()
