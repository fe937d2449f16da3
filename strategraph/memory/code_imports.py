"""Which file of a project each import leads to."""

import posixpath
from collections.abc import Collection

from strategraph.memory.python_source import Import


class ImportResolver:
    def __init__(self, paths: Collection[str], root_name: str) -> None:
        self._paths = paths
        self._root_package = root_name if "__init__.py" in paths else None
        homes = {self._home(path) for path in paths if path.endswith("/__init__.py")}
        self._search_path = ["", "src", *sorted(homes - {"", "src"})]

    def resolve(self, importer: str, imported: Import) -> str | None:
        """The imported file, or None if it is not in the project."""
        parts = imported.module.split(".") if imported.module else []
        if imported.level:
            folders = importer.split("/")
            bases = ["/".join(folders[: -imported.level])] if imported.level <= len(folders) else []
        elif parts[0] == self._root_package:
            bases, parts = [""], parts[1:]
        else:
            bases = [self._home(importer), *self._search_path]
        for base in bases:
            # `from package import name` may take a module.
            for module in ([*parts, imported.name], parts) if imported.name else (parts,):
                stem = posixpath.join(base, *module)
                for path in (posixpath.join(stem, "__init__.py"), f"{stem}.py"):
                    if path in self._paths:
                        return path
        return None

    def _home(self, path: str) -> str:
        """The folder that holds the file's outermost package, or the file itself if it is a script."""
        folder = posixpath.dirname(path)
        while folder and f"{folder}/__init__.py" in self._paths:
            folder = posixpath.dirname(folder)
        return folder
