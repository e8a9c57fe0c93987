# YOLOv5's own recipe, under the names in its hyp.yaml and opt.yaml.
recipe: classic

# Optimizer
optimizer: SGD            # or Adam, AdamW
lr0: 0.01
momentum: 0.937
weight_decay: 0.0005      # for convolution kernels only

# Schedule
lrf: 0.01                 # the final learning rate, as a fraction of lr0
cos_lr: false
warmup_epochs: 3.0
warmup_momentum: 0.8
warmup_bias_lr: 0.1

# Loss
box: 0.05
obj: 1.0
cls: 0.5
noautoanchor: false

# Batches
imgsz: 640
batch_size: 16            # gradients accumulate over batches, to about 64 images an update
rect: false               # batches of similar shapes, with little padding and no mosaic
multi_scale: false        # resize each batch by up to 50%
image_weights: false      # oversample images of classes that are rare or have low AP
cache: null               # up to 1.5 GB of decoded images are kept; with ram or disk, all of them
workers: 8

# Augmentation: probabilities, and limits in both directions
mosaic: 1.0
mixup: 0.0
degrees: 0.0
translate: 0.1
scale: 0.5
shear: 0.0
perspective: 0.0
hsv_h: 0.015
hsv_s: 0.7
hsv_v: 0.4
fliplr: 0.5               # each flip only where the dataset's `flips` allows it
flipud: 0.0
