# YOLOv5n with one detection level, P3, for small objects: 397,761 parameters for 6 classes, not 1,772,035.
# The comments give each layer's index in yolov5.yaml.
nc: 80
depth_multiple: 0.33
width_multiple: 0.25

# Width and height in pixels of three anchors, for stride 8.
anchors:
  - [10, 13, 16, 30, 33, 23]

backbone:
  - [-1, 1, Conv, [64, 6, 2, 2]]            #  0  stride 2
  - [-1, 1, Conv, [128, 3, 2]]              #  1  stride 4
  - [-1, 3, C3, [128]]                      #  2
  - [-1, 1, Conv, [256, 3, 2]]              #  3  stride 8
  - [-1, 6, C3, [256]]                      #  4
  - [-1, 1, Conv, [512, 3, 2]]              #  5  stride 16
  - [-1, 9, C3, [512]]                      #  6

head:
  - [-1, 3, C3, [512, False]]               # 13, without its input channels from stride 32
  - [-1, 1, Conv, [256, 1, 1]]              # 14
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 4], 1, Concat, [1]]
  - [-1, 3, C3, [256, False]]               # 17  stride 8
  - [[11], 1, Detect, [nc, anchors]]        # 24
