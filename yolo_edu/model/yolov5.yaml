# YOLOv5 at its nominal size, l. The other sizes change only the two multiples.
nc: 80
depth_multiple: 1.0
width_multiple: 1.0

# Width and height in pixels of three anchors, for strides 8, 16 and 32.
anchors:
  - [10, 13, 16, 30, 33, 23]
  - [30, 61, 62, 45, 59, 119]
  - [116, 90, 156, 198, 373, 326]

# A row is [input layer (-1: the one before), repeats, block, the block's arguments].
backbone:
  - [-1, 1, Conv, [64, 6, 2, 2]]            #  0  stride 2: channels, kernel, stride, padding
  - [-1, 1, Conv, [128, 3, 2]]              #  1  stride 4
  - [-1, 3, C3, [128]]                      #  2
  - [-1, 1, Conv, [256, 3, 2]]              #  3  stride 8
  - [-1, 6, C3, [256]]                      #  4
  - [-1, 1, Conv, [512, 3, 2]]              #  5  stride 16
  - [-1, 9, C3, [512]]                      #  6
  - [-1, 1, Conv, [1024, 3, 2]]             #  7  stride 32
  - [-1, 3, C3, [1024]]                     #  8
  - [-1, 1, SPPF, [1024, 5]]                #  9

head:
  # Top-down path (FPN). False turns the bottlenecks' residuals off.
  - [-1, 1, Conv, [512, 1, 1]]              # 10
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 6], 1, Concat, [1]]
  - [-1, 3, C3, [512, False]]               # 13  stride 16
  - [-1, 1, Conv, [256, 1, 1]]              # 14
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 4], 1, Concat, [1]]
  - [-1, 3, C3, [256, False]]               # 17  P3: stride 8, for small objects
  # Bottom-up path (PANet).
  - [-1, 1, Conv, [256, 3, 2]]
  - [[-1, 14], 1, Concat, [1]]
  - [-1, 3, C3, [512, False]]               # 20  P4: stride 16, for medium objects
  - [-1, 1, Conv, [512, 3, 2]]
  - [[-1, 10], 1, Concat, [1]]
  - [-1, 3, C3, [1024, False]]              # 23  P5: stride 32, for large objects
  - [[17, 20, 23], 1, Detect, [nc, anchors]]
