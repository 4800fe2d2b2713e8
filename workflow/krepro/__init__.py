"""Reproducible ahead-of-time AMD GPU kernels. docs/architecture.md maps the package.

`catalog` and `history` return a workspace's objects as pandas tables; see docs/reference/python.md.
"""

__version__ = "0.2.0"
__all__ = ["__version__", "catalog", "history"]

# Every command and worker imports this file, so it imports neither pandas nor `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from krepro.api.tables import catalog, history
else:

    def __getattr__(name):
        if name == "errors":
            import krepro.errors

            return krepro.errors
        if name not in __all__:
            raise AttributeError(f"module 'krepro' has no attribute {name!r}")
        from krepro.api import tables

        return getattr(tables, name)

    def __dir__():
        return sorted({*globals(), *__all__})
