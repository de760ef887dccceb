"""Measure language models with Bayesian item response theory: fewer items, honest intervals.

Names load when first used, so that testing a model never imports PyMC.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
