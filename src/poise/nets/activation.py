"""The hidden layers' tanh, as constants from which exports generate the same function.

With z clipped to ±TANH_LIMIT and s = z², tanh(z) is z P(s) / Q(s). The coefficients, lowest power
first, are a minimax fit: the error is below 2e-6 everywhere, and the result stays inside ±1.
"""

TANH_LIMIT = 6.8
TANH_NUMERATOR = (6829.9346, 843.2388, 15.811852, 0.028027168)
TANH_DENOMINATOR = (6829.9346, 3119.846, 145.15582, 1.0)
