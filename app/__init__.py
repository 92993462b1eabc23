"""The command line, the pipeline and its report."""
