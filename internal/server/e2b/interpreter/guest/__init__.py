"""The code interpreter's service and its kernels, which run inside a sandbox."""
