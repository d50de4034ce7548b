"""Tiny wheels, and virtual environments that have them."""

import venv
import zipfile
from dataclasses import dataclass
from pathlib import Path


class Index:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()

    def wheel(self, name, version, *requires, files=None):
        """Builds a package whose module has its `VERSION`, and whose program prints that."""
        info = f"{name}-{version}.dist-info"
        metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        contents = {
            f"{name}/__init__.py": f"VERSION = {version!r}\ndef main():\n    print(VERSION)\n",
            f"{info}/METADATA": "\n".join([*metadata, *(f"Requires-Dist: {each}" for each in requires)]) + "\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/entry_points.txt": f"[console_scripts]\n{name}-version = {name}:main\n",
            **(files or {}),
        }
        contents[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*contents, f"{info}/RECORD"))
        path = self.folder / f"{name}-{version}-py3-none-any.whl"
        with zipfile.ZipFile(path, "w") as wheel:
            for member, text in contents.items():
                wheel.writestr(member, text)
        return path

    def environment(self, folder):
        venv.create(folder, symlinks=True)
        return Environment(folder, self)


@dataclass
class Environment:
    folder: Path
    index: Index

    @property
    def site_packages(self):
        return next(self.folder.glob("lib/*/site-packages"))

    def install(self, name, version, *requires):
        with zipfile.ZipFile(self.index.wheel(name, version, *requires)) as wheel:
            wheel.extractall(self.site_packages)

    def files(self):
        return sorted(path for path in self.folder.rglob("*") if "__pycache__" not in path.parts)
