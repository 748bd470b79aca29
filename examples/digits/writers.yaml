# MNIST (LeCun and Cortes; CC BY-SA 3.0) with each of its 539 writers as a site (QMNIST, Facebook Research).
kind: horizontal
coordinator: {data: "public:mnist-test"}  # the global test set
split: {data: "public:mnist-writers", by: column, column: writer}
test_fraction: 0
transforms: [{scale: 1/255}]
train: {rounds: 3, optimizer: adam}
baselines: false
