import pkgutil
from importlib import import_module

import verdictd
from verdictd.store.database import metadata


def declared_tables():
    """Each module declares its own tables when it is imported."""
    for module in pkgutil.walk_packages(verdictd.__path__, "verdictd."):
        if module.name.split(".")[1] in ("store", "quality", "features"):
            import_module(module.name)
    return metadata.sorted_tables
