"""The integrator: adaptive Taylor series, in which guards are polynomials in time too."""
