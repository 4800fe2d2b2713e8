"""A launcher's arithmetic. It runs on FlyDSL's integers in the launcher, and on Python's in a test."""


def grid_of(rows, stride, n, batches):
    return (rows + 6) // 7, -(-n // 3) * 2 + stride % 5, (batches << 1) + (n & 3)
