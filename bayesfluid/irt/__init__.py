"""PyMC models, their fused likelihood, NUTS and convergence checks."""
