"""The `fer-kernels` command line: the parser, process setup and one module per subcommand."""
