"""Small copies of what each side drew, for a report to show side by side."""

from msgspec import Struct


class Panel(Struct, frozen=True):
    caption: str
    path: str  # of one of the check's artifacts


class Picture(Struct, frozen=True):
    """An image, or one frame of a video: the reference, the other side's and, if they can have one, the difference."""

    part: str  # where it was in the result
    frame: str  # which, in words; empty for an image
    panels: tuple[Panel, ...]
