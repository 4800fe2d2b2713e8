def factor(spec):
    if spec.dtype == "f16":
        import half_factor

        return half_factor.VALUE
    return 3.0
