// The three instructions from which compilers build a correctly rounded division.
//
// v_div_scale scales the operands, ordinary code refines a reciprocal, v_div_fmas takes the last step
// and undoes the scaling, and v_div_fixup handles zeros, infinities and NaNs.

typedef struct {
  double least_normal;
  int shift;                  // what scaling adds to an exponent
  int widest_gap, least_gap;  // limits of the numerator's exponent minus the denominator's
  int tiny;                   // the largest exponent of a numerator that needs scaling
} Precision;

static const Precision of_f16 = {.least_gap = -99};
static const Precision of_f32 = {0x1p-126, 64, 96, -150, 23 - 126};
static const Precision of_f64 = {0x1p-1022, 128, 768, -1075, 53 - 1022};

typedef struct { int numerator, denominator; } Shifts;

static int exponent_gap(const Precision *precision, double numerator, double denominator) {
  int least = exponent_of(precision->least_normal) - 1;
  return MAX(exponent_of(numerator), least) - MAX(exponent_of(denominator), least);
}

// Returns the shifts of the exponents that keep every step of the refinement among the normal numbers.
static Shifts shifts_for(const Precision *precision, double denominator, double numerator) {
  int shift = precision->shift;
  bool is_huge = ABS(1 / denominator) < precision->least_normal;
  bool gives_a_subnormal = ABS(numerator / denominator) < precision->least_normal;
  if (exponent_gap(precision, numerator, denominator) >= precision->widest_gap) return (Shifts){0, shift};
  if (ABS(denominator) < precision->least_normal) return (Shifts){shift, shift};
  if (is_huge) return (Shifts){gives_a_subnormal ? 0 : -shift, -shift};
  if (gives_a_subnormal) return (Shifts){shift, 0};
  return exponent_of(numerator) <= precision->tiny ? (Shifts){shift, shift} : (Shifts){};
}

static double scaled(const Precision *precision, double value, double denominator, double numerator) {
  Shifts shifts = shifts_for(precision, denominator, numerator);
  if (numerator == 0 || denominator == 0) return __builtin_nan("");
  return __builtin_ldexp(value, value == denominator ? shifts.denominator : shifts.numerator);
}

static bool scales_the_quotient(const Precision *precision, double denominator, double numerator) {
  Shifts shifts = shifts_for(precision, denominator, numerator);
  return shifts.numerator != shifts.denominator;
}

// These two return a * b + c, with the scaling undone before the one rounding.
static double unscaled_f32(double a, double b, double c, bool is_scaled) {
  if (!is_scaled) return FMA(a, b, c);
  return FMA(a, b, c) * (ABS(c) >= 1 ? 0x1p64 : 0x1p-64);
}

static double unscaled_f64(double a, double b, double c, bool is_scaled) {
  double sum = FMA(a, b, c);
  if (!is_scaled) return sum;
  if (ABS(c) >= 1) return sum * 0x1p128;
  // A subnormal result is rounded a second time. In a tie, the error of the first rounding decides.
  double error = FMA(a, b, c - sum);
  bool is_a_tie = ABS(sum - sum * 0x1p-128 * 0x1p128) == 0x1p-947;
  if (is_a_tie && error) sum = __builtin_nextafter(sum, error * __builtin_inf());
  return sum * 0x1p-128;
}

static double fixed_up(const Precision *precision, double quotient, double denominator, double numerator) {
  double exact = numerator / denominator;
  if (!IS_FINITE(numerator) || !IS_FINITE(denominator) || !numerator || !denominator) return exact;
  if (exponent_gap(precision, numerator, denominator) < precision->least_gap) quotient = 0;
  return __builtin_copysign(IS_FINITE(quotient) ? quotient : __builtin_inf(), exact);
}

CARRY(v_div_scale_f32, F32, (F32, F32, F32), scaled(&of_f32, a, b, c), scales_the_quotient(&of_f32, b, c))
CARRY(v_div_scale_f64, F64, (F64, F64, F64), scaled(&of_f64, a, b, c), scales_the_quotient(&of_f64, b, c))
// v_div_fmas takes its inputs as bits, because no mode flushes them.
ROW(v_div_fmas_f32, F32, (B32, B32, B32, MASK), unscaled_f32(AS(float, a), AS(float, b), AS(float, c), d))
ROW(v_div_fmas_f64, F64, (B64, B64, B64, MASK), unscaled_f64(AS(double, a), AS(double, b), AS(double, c), d))
ROW(v_div_fixup_f16, F16, (F16, F16, F16), fixed_up(&of_f16, a, b, c))
ROW(v_div_fixup_f32, F32, (F32, F32, F32), fixed_up(&of_f32, a, b, c))
ROW(v_div_fixup_f64, F64, (F64, F64, F64), fixed_up(&of_f64, a, b, c))
