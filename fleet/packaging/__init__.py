"""What is built for machines: runtimes, MDM packages, and the files of a project or plugin."""
