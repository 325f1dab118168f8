"""Changes to libraries that users' code calls, where they would hide what it uses or draws."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce, wraps
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from simstudy.plugins import generators
from simstudy.plugins.usage import Package


def _announce(names: str, module: ModuleType) -> None:
    """These readers open files in compiled code, which raises no audit event."""
    for dotted in names.split():
        *way, name = dotted.split(".")
        with suppress(AttributeError):
            owner = reduce(getattr, way, module)
            setattr(owner, name, _announcing(getattr(owner, name)))


def _announcing(reader: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(reader)
    def read(*values: Any, **keywords: Any) -> Any:
        given = [*values[:2], *keywords.values()]
        if paths := [value for value in given if isinstance(value, str | os.PathLike)]:
            mode = keywords.get("mode", [*paths, "r"][1])
            flags = {"w": os.O_WRONLY, "x": os.O_WRONLY, "a": os.O_RDWR, "r+": os.O_RDWR}
            sys.audit("open", paths[0], None, flags.get(mode, os.O_RDONLY))
        return reader(*values, **keywords)

    return read


def _announce_databases(sqlite3: Any) -> None:
    connect = sqlite3.connect
    writes = sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE

    @wraps(connect)
    def watched(database: Any, *values: Any, **keywords: Any) -> Any:
        def authorise(action: int, table: str, *_: Any) -> int:
            if action in writes and not table.startswith("sqlite_"):
                sys.audit("open", path, None, os.O_WRONLY)
            return sqlite3.SQLITE_OK

        connection = connect(database, *values, **keywords)
        if path := connection.execute("PRAGMA database_list").fetchone()[2]:
            sys.audit("open", path, None, os.O_RDONLY)
            connection.set_authorizer(authorise)
        return connection

    sqlite3.connect = sqlite3.dbapi2.connect = watched


def _share_kernel_cache(numba: ModuleType) -> None:
    """Give `njit(cache=True)` in a user's module the cache of simstudy's kernels.

    numba's other decorators get none there: its own misses edits, and needs the file on disk.
    """
    caching, dispatcher = map(resolve_name, ("numba.core.caching", "numba.core.dispatcher"))
    enable = dispatcher.Dispatcher.enable_caching

    def is_own(function: Any) -> bool:
        loader = getattr(function, "__globals__", {}).get("__loader__")
        return isinstance(getattr(loader, "package", None), Package)

    def enable_caching(self: Any) -> None:
        (
            resolve_name("simstudy.numerics.compiled:KernelCache")
            if is_own(self.py_func)
            else enable
        )(self)

    def new(cls: type, function: Any = None) -> Any:
        return caching.NullCache() if is_own(function) else object.__new__(cls)

    dispatcher.Dispatcher.enable_caching, caching.Cache.__new__ = enable_caching, new
    generators.seed_libraries()


_POLARS = " ".join(
    f"{verb}_{form}" for verb in ("read", "scan") for form in ("csv", "parquet", "ipc", "ndjson")
)
waiting: dict[str, Callable[[ModuleType], None]] = {
    "numba": _share_kernel_cache,
    "sqlite3": _announce_databases,
    "torch": lambda _: generators.seed_libraries(),  # it may be imported in the midst of a fit
    "h5py": partial(_announce, "File.__init__"),
    "tables": partial(_announce, "open_file"),
    "xarray": partial(_announce, "open_dataset open_dataarray load_dataset load_dataarray"),
    "polars": partial(_announce, f"{_POLARS} read_json"),
    "pyarrow.csv": partial(_announce, "read_csv open_csv"),
    "pyarrow.feather": partial(_announce, "read_table read_feather"),
    "pyarrow.parquet": partial(_announce, "read_table ParquetFile.__init__"),
}
LIBRARIES = {name.partition(".")[0] for name in waiting}


def adapt() -> None:
    """Change those libraries that have finished loading."""
    for name in waiting.keys() & sys.modules.keys():
        module = sys.modules[name]
        # A change may import something, and so come here again for the others.
        if name in waiting and module and not getattr(module.__spec__, "_initializing", False):
            waiting.pop(name)(module)


def announce_missing_files() -> None:
    """Make `exists()` count as a use where it finds nothing, as the file may be added later."""
    stat = os.stat

    @wraps(stat)
    def watched(path: Any, **keywords: Any) -> os.stat_result:
        try:
            return stat(path, **keywords)
        except FileNotFoundError:
            if keywords.get("dir_fd") is None:
                sys.audit("open", path, None, os.O_RDONLY)
            raise

    for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        able.add(watched)
    os.stat = watched
