train: images/train
names: [nut, bolt]
