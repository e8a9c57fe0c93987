"""Training. Read in this order: step, loop, optimizers, schedulers, ema, recipes/. `run.train` joins them."""
