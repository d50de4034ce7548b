"""Images, video, audio and tensors. What decodes them needs the `ml` extra, and is imported on use."""
