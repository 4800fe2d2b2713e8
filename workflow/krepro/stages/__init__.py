"""The four stages of `dvc.yaml`: gate, descriptors, pack and check-shards."""
