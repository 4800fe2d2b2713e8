"""Building blocks that the FlyDSL ops share. An op reaches them with `import_path: [..]`."""
