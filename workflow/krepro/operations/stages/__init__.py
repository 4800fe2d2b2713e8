"""The four stages of `dvc.yaml`, one file each."""
