"""Fuzz the readers: PYTHONPATH=tests python tests/whole/fuzz.py CORPUS -max_total_time=60"""

import sys

import atheris

with atheris.instrument_imports(include=["krepro"]):
    from support.readers import read_every_way

if __name__ == "__main__":
    atheris.Setup(sys.argv, read_every_way)
    atheris.Fuzz()
