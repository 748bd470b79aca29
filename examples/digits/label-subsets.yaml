# 24,000 MNIST digits (LeCun and Cortes; CC BY-SA 3.0), over 5 sites that each see only some of the digits.
# A site's own model then looks best on its own test rows, and does badly on everyone's.
kind: horizontal
coordinator: {data: "public:mnist-test"}  # the global test set
split: {data: "public:mnist", rows: 24000, sites: 5, by: labels}
transforms: [{scale: 1/255}]
model:
  - conv: 32
  - relu
  - pool
  - dropout: 0.4
  - conv: 32
  - relu
  - pool
  - dropout: 0.3
  - linear: 128
  - relu
  - dropout: 0.1
  - linear: 64
  - relu
  - linear: 10
train: {rounds: 5, optimizer: rmsprop, lr: 0.001, batch_size: 32}
