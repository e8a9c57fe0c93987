# The default: small crops around objects, Muon, and a schedule that follows the elapsed time.
recipe: fast

# Optimizer
muon_lr: 0.025            # for convolution kernels
lr0: 0.003                # AdamW's, for everything else
momentum: 0.9             # Muon's
weight_decay: 0.03
fine_tune_lr: 0.2         # multiplies muon_lr when starting from trained weights

# Schedule, in fractions of the run
warmup_until: 0.03
decay_from: 0.3           # then the learning rates decay linearly to zero
finish_from: 0.7          # then crops are larger; for the second half of that, BatchNorm's statistics are frozen

# Loss
box: 0.15
obj: 0.7
cls: 0.15
cls_factor: null          # multiplies cls. null is 3 for photos, and 1 for objects of a constant size

# What the network sees. null means "choose from the data".
imgsz: null               # letterbox every image to this side in pixels
replay: null              # the fraction of crops that return to a recent false positive (hard negative mining)
around_object: 0.85       # of the other crops; the rest are placed at random
finest_only: null         # train the P3-only network, with anchors fitted to the data
crop: null                # side in pixels
finish_crop: null
max_zoom: null            # zoom in or out by up to this factor
distant: null             # the fraction of crops that zoom out further, to about a third
lighting: null            # change contrast and brightness by up to this fraction
