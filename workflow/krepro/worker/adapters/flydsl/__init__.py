"""FlyDSL, driven with no GPU and no ROCm. Only this package and `authoring/` use its private names."""
