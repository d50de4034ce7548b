"""The kinds that send requests to a server or a pipeline. They share `base`."""
