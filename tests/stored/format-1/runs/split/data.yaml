train: images/train
val: images/val
nc: 2
names:
- nut
- bolt
flips: none
