"""The four stages of `dvc.yaml`, one file each, and `repro`, which has DVC run them."""
