# MNIST digits (LeCun and Cortes; CC BY-SA 3.0). The source has them at 28x28, and the coordinator has its labels.
# The target has them at 14x14, with no labels, and predicts alone afterwards. Scores are on the MNIST test set.
kind: transfer
target: target
split:
  data: public:mnist
  test_data: public:mnist-test
  by: overlap
  source_rows: 15999
  target_rows: 15999
  shared_rows: 7999
  stride: 2
few_labels: 999  # for the baseline of the target alone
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
head: [relu, {linear: 10}]
# The alignment weight is picked on validation rows. Published tutorials fix it, with `alignment: 1.0e-7`.
train: {epochs: 4, optimizer: rmsprop, lr: 0.001, weight_decay: 0.001, batch_size: 32}
