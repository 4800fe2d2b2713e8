"""Start a worker: import krepro from this file's location, and run the server.

The pipeline runs this script by its path, with the toolchain's Python, in which krepro is not
installed. With `--confine SANDBOX COMMAND...` the script enters the sandbox and then runs the command,
so that not even a `.pth` file of the toolchain runs outside the sandbox.
"""

import importlib
import importlib.util
import json
import os
import sys
from pathlib import Path

if __name__ == "__main__":
    # Putting the parent folder on sys.path would expose the pipeline's site-packages.
    package = importlib.util.spec_from_file_location(
        "krepro", Path(__file__).parents[1] / "__init__.py"
    )
    assert package is not None and package.loader is not None
    sys.modules["krepro"] = importlib.util.module_from_spec(package)
    package.loader.exec_module(sys.modules["krepro"])
    if sys.argv[1] == "--confine":
        sandbox = importlib.import_module("krepro.common.requests").Sandbox(
            **json.loads(sys.argv[2])
        )
        importlib.import_module("krepro.common.confinement").confine_the_server(sandbox)
        os.execv(sys.argv[3], sys.argv[3:])
    importlib.import_module("krepro.worker.server").serve()
